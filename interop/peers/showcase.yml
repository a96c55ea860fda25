# Something of everything that the studio shows.
mcp_servers:
- { name: clock, command: mcp-server-time }

agents:
- { name: analyst, source: { model: small, endpoint: $MODEL_URL }, tools: [] }

resource_types:
- { name: feed, config: { check: "echo 'the feed is down' >&2; exit 1", in: "true" } }
resources:
- { name: complaints, type: feed }

jobs:
- name: review
  description: Look into a complaint, and agree on a reply.
  input_schema:
    type: object
    properties:
      complaint: { type: string, description: What the customer wrote., default: I was charged twice. }
      urgent: { type: boolean }
  plan:
  - { agent: analyst, prompt: "{{ .payload.complaint }}" }
  - in_parallel:
    - name: reply
      ask:
        message: Edit the reply.
        schema:
          type: object
          properties: { text: { type: string }, days: { type: integer } }
          required: [text, days]
        default: { text: { pointer: /steps/analyst/result } }
    - { mcp: clock, tool: get_current_time, writes: approve, arguments: { timezone: UTC } }
  - { task: send, run: echo sent }

- name: intake
  schedule: { cron: "0 8 * * *" }
  plan: [{ get: complaints, trigger: true }]
