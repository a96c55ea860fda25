mcp_servers:
- name: records
  endpoint: $RECORDS_URL
  identity_meta_key: com.example/identity
  catalog:
    tools:
      lookup: { effect: read, input_schema: { type: object, required: [id] } }

jobs:
- name: lookup
  plan: [{ mcp: records, tool: lookup, arguments: { id: { pointer: /payload/id } } }]
