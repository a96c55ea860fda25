# Refunds an order through the shop's MCP server. A person approves amounts over 100.

mcp_servers:
- name: shop
  # A real MCP server over stdio: shop.yml, served by this same program.
  command: $RATCHETFLOW_EXE
  args: [serve, shop.yml, --stdio]
  catalog:
    tools:
      get_order:
        effect: read
        input_schema:
          type: object
          properties: { id: { type: string } }
          required: [id]
      refund:
        effect: write
        input_schema:
          type: object
          properties: { id: { type: string }, amount: { type: number } }
          required: [id, amount]

jobs:
- name: refund
  description: Refund part of an order. Amounts over 100 wait for approval.
  input_schema:
    type: object
    properties:
      order_id: { type: string, default: A-1001 }
      amount: { type: number, exclusiveMinimum: 0, default: 40 }
    additionalProperties: false
  plan:
  - mcp: shop
    tool: get_order
    name: order
    arguments: { id: { pointer: /payload/order_id } }
  - approval:
      message: "Refund {{ .payload.amount }} to {{ .steps.order.result.final_state.customer }}?"
    when: { pointer: /payload/amount, gt: 100 }
  - mcp: shop
    tool: refund
    writes: allow
    arguments:
      id: { pointer: /payload/order_id }
      amount: { pointer: /payload/amount }
  output:
    refund_id: { pointer: /steps/refund/result/final_state/refund_id }
    amount: { pointer: /payload/amount }
