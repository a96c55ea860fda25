# Each write has a key of its own, by which the ledger counts it.
mcp_servers:
- { name: world, endpoint: $WORLD, concurrency: 32, queue_limit: 256 }
resource_types:
- { name: items, config: { mcp: { server: world, check: { tool: list } } } }
resources:
- { name: item, type: items, check_every: 200ms }
agents:
- name: clerk
  source: { model: scripted, endpoint: $WORLD }
  tools: [{ mcp: world, tool: write, args: { key: "{{ .payload.n }} agent" } }]

jobs:
- name: mixed
  plan:
  - { mcp: world, tool: read, arguments: { n: { pointer: /payload/n } } }
  - in_parallel:
    - { mcp: world, tool: write, name: left, arguments: { key: "{{ .steps.read.result.n }} left" } }
    - { mcp: world, tool: write, name: right, arguments: { key: "{{ .payload.n }} right" } }
    - { task: echo, effect: read, run: echo hello }
  - { agent: clerk, prompt: Write. }
  - when: { pointer: /payload/is_attempted, equals: true }
    attempts: 2
    do:
    - { mcp: world, tool: write, name: kept, arguments: { key: "{{ .payload.n }} kept" } }
    - mcp: world
      tool: write
      name: attempted
      arguments: { key: "{{ .payload.n }} attempted", is_declined_at_first: true }
  # This fails the run. Its resume must get past every write above without sending it again.
  - when: { pointer: /payload/is_resumed, equals: true }
    mcp: world
    tool: write
    name: resumed
    arguments: { key: "{{ .payload.n }} resumed", is_declined_at_first: true }
  - approval: { message: "{{ .payload.n }}" }
    when: { pointer: /payload/is_gated, equals: true }
  - { mcp: world, tool: write, name: last, arguments: { key: "{{ .payload.n }} last" } }

- name: triggered
  plan:
  - { get: item, trigger: true, version: every }
  - { mcp: world, tool: write, arguments: { key: "item {{ .steps.item.result.id }}" } }

- name: scheduled
  schedule: { cron: "* * * * * *" }
  plan: [{ mcp: world, tool: write, arguments: { key: "tick {{ .metadata.scheduled_for }}" } }]
