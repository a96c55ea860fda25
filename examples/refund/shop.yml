# A stand-in shop. Each job is one of its tools, and its history is its ledger:
# `ratchetflow runs shop.yml` shows every refund that it made.

jobs:
- name: get_order
  tool_name: get_order
  description: Look up an order.
  input_schema:
    type: object
    properties: { id: { type: string } }
    required: [id]
  output:
    id: { pointer: /payload/id }
    customer: Example Stores Ltd

- name: refund
  tool_name: refund
  description: Pay an amount back.
  input_schema:
    type: object
    properties: { id: { type: string }, amount: { type: number } }
    required: [id, amount]
  output:
    refund_id: "R-{{ .metadata.run_id | trunc -8 }}"
