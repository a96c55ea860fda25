mcp_servers:
- { name: clock, command: mcp-server-time, args: [--local-timezone, UTC] }

agents:
- name: assistant
  source: { model: small, endpoint: $MODEL_URL, string_tool_choice: true }
  temperature: 0
  max_tokens: 200
  max_turns: 1
  # So small a model calls a tool only after it has seen it done.
  system: |
    Example.
    User: What time is it in Asia/Tokyo?
    Assistant: <tool_call>
    {"name": "clock__get_current_time", "arguments": {"timezone": "Asia/Tokyo"}}
    </tool_call>
  tools: [{ mcp: clock, tool: get_current_time, required: true }]

jobs:
- name: clock
  plan:
  - agent: assistant
    prompt: What time is it in Europe/Paris?
    assert:
      tool_calls: [{ name: clock__get_current_time, args: { timezone: Europe/Paris } }]
