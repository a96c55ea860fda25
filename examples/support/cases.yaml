# ratchetflow test support.yml --cases cases.yaml
cases:
- &large
  name: finance approves a large refund
  input: { order_id: A-1 }
  tools:
    shop:
      get_order: { result: { total: 250 } }
      refund: { result: { id: R-1 } }
      email_customer: { text: sent }
  answers: [{ step: refund, response: true, by: dana }]
  expect:
    calls: [{ tool: get_order }, { tool: refund, arguments: { id: A-1, amount: 250 } }, { tool: email_customer }]

- <<: *large
  name: a rejection pays nothing
  answers: [{ response: false }]
  expect: { error: REJECTED, calls: [{ tool: get_order }] }

- name: a lost answer asks a person, and pays once
  input: { order_id: A-2 }
  tools: { shop: { get_order: { result: { total: 20 } }, refund: { broken: true } } }
  expect:
    status: waiting
    values: { /waiting/kind: uncertain }
    calls: [{ tool: get_order }, { tool: refund }]
