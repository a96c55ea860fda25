# A refund tool for a support team's assistant. Finance approves amounts over 100.
# Set SHOP_URL and FINANCE_CHAT_URL; then `publish`, `token create`, `user add --group finance`, `serve`.
mcp_servers:
- name: shop
  endpoint: $SHOP_URL
  catalog:
    tools:
      get_order: { effect: read, input_schema: { type: object } }
      refund: { effect: write, input_schema: { type: object } }
      email_customer: { effect: write, input_schema: { type: object } }

jobs:
- name: refund
  tool_name: refund_order
  description: Refund an order in full. Large amounts wait for finance.
  input_schema:
    type: object
    properties: { order_id: { type: string } }
    required: [order_id]
    additionalProperties: false
  idempotency_key: "{{ .payload.order_id }}"
  notify: { url: $FINANCE_CHAT_URL, on: [waiting, errored] }
  plan:
  - mcp: shop
    tool: get_order
    name: order
    arguments: { id: { pointer: /payload/order_id } }
  - mcp: shop
    tool: refund
    writes:
      approve:
        approvers: [finance]
        when: { pointer: /steps/order/result/total, gt: 100 }
    arguments: { id: { pointer: /payload/order_id }, amount: { pointer: /steps/order/result/total } }
  - mcp: shop
    tool: email_customer
    writes: allow
    arguments: { id: { pointer: /payload/order_id } }
  output: { refunded: { pointer: /steps/order/result/total } }
