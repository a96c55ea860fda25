# A weekday digest of accounts at risk, edited by a person before it goes out.
# Set CRM_URL and MODEL_URL, and pin your CRM's own tools.
mcp_servers:
- name: crm
  endpoint: $CRM_URL
  concurrency: 5
  rate_limit: 600
  catalog:
    tools:
      list_accounts: { effect: read, input_schema: { type: object } }
      get_account: { effect: read, input_schema: { type: object } }
      list_tickets: { effect: read, input_schema: { type: object } }
      publish: { effect: write, input_schema: { type: object } }

agents:
- name: analyst
  source: { model: local, endpoint: $MODEL_URL }   # or { model: anthropic/… }
  system: You judge whether a customer is about to leave.
  tools: []

jobs:
- name: digest
  schedule: { cron: 0 8 * * MON-FRI, timezone: Europe/Berlin }
  budget: { tokens: 500000 }
  plan:
  - { mcp: crm, tool: list_accounts, name: accounts, items: /ids }
  - try:                        # an account that fails does not discard the others
      name: risks
      across: [{ var: id, from: { pointer: /steps/accounts/result } }]
      max_in_flight: 5
      do:
      - { mcp: crm, tool: get_account, arguments: { id: { pointer: /vars/id } } }
      - { mcp: crm, tool: list_tickets, arguments: { id: { pointer: /vars/id } } }
      - agent: analyst
        prompt: "{{ .steps.get_account.result }} {{ .steps.list_tickets.result }}"
        output_schema:
          type: object
          properties: { at_risk: { type: boolean }, summary: { type: string } }
          required: [at_risk, summary]
  - name: edited
    ask:
      message: "Edit today's digest. {{ len .steps.risks.failures }} accounts could not be checked."
      default: |
        {{ range .steps.risks.result }}{{ with . }}{{ if .at_risk }}- {{ .summary }}
        {{ end }}{{ end }}{{ end }}
  - { mcp: crm, tool: publish, writes: allow, arguments: { text: { pointer: /steps/edited/result } } }
