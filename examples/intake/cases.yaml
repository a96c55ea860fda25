cases:
- &billing
  name: a billing question is looked up
  input: { message: What does AC-7 owe? }
  turns: { classify: [{ json: { topic: billing, account: AC-7 } }] }
  tools: { accounts: { balance: { result: { owed: 12 } } } }
  expect:
    values: { /final_state/owed: 12 }
    calls: [{ tool: balance, arguments: { account: AC-7 } }]

- <<: *billing
  name: anything else goes to a person
  turns: { classify: [{ json: { topic: other } }] }
  answers: [{ step: needs review, response: Called them back. }]
  expect: { calls: [] }

- <<: *billing
  name: invalid arguments are never sent
  turns: { classify: [{ json: { topic: billing, account: "*" } }] }
  expect: { error: INVALID_ARGUMENTS, calls: [] }

- <<: *billing
  name: a changed schema blocks the tool
  tools: { accounts: { balance: { input_schema: { type: object, required: [iban] } } } }
  expect: { error: TOOL_CATALOG_MISMATCH, calls: [] }

- <<: *billing
  name: a denied call is never sent
  deny: [accounts.balance]
  expect: { error: FORBIDDEN, calls: [] }

- <<: *billing
  name: a slow server times out
  tools: { accounts: { balance: { result: { owed: 12 }, delay: 1m } } }
  expect: { error: TIMEOUT }

- <<: *billing
  name: an oversized result is refused
  tools: { accounts: { balance: { text_bytes: 5000 } } }
  expect: { error: TOOL_OUTPUT_LIMIT_EXCEEDED }
