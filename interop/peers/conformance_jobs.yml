# The tools that the conformance suite's server scenarios call.
jobs:
- { name: test_simple_text, tool_name: test_simple_text, output: This is a simple text response for testing. }
- { name: test_error_handling, tool_name: test_error_handling, plan: [{ task: fail, run: exit 1 }] }
- name: test_input_required_result_elicitation
  tool_name: test_input_required_result_elicitation
  plan:
  - name: user_name
    ask: &name
      message: What is your name?
      schema: { type: object, properties: { name: { type: string } }, required: [name] }
  output: "Hello, {{ .steps.user_name.result.name }}!"
- name: test_input_required_result_request_state
  tool_name: test_input_required_result_request_state
  plan:
  - &confirm
    name: confirm
    ask: { message: Please confirm, schema: { type: object, properties: { ok: { type: boolean } } } }
  output: state-ok
- { name: test_input_required_result_tampered_state, tool_name: test_input_required_result_tampered_state, plan: [*confirm] }
- name: test_input_required_result_multi_round
  tool_name: test_input_required_result_multi_round
  plan:
  - { name: step1, ask: *name }
  - name: step2
    ask: { message: Which colour?, schema: { type: object, properties: { color: { type: string } } } }
- { name: test_streaming_elicitation, tool_name: test_streaming_elicitation, plan: [*confirm] }
- { name: test_logging_tool, tool_name: test_logging_tool, output: done }
- { name: greet, tool_name: greet, output: "Hello, {{ .payload.name }}!" }
- name: slow_compute
  tool_name: slow_compute
  plan: [{ task: work, effect: read, run: "sleep 1.2; sleep {{ .payload.seconds }}" }]
- { name: failing_job, tool_name: failing_job, plan: [{ task: fail, run: sleep 1.2; exit 1 }] }
- { name: confirm_delete, tool_name: confirm_delete, plan: [*confirm] }
- name: multi_input
  tool_name: multi_input
  plan: [{ in_parallel: [{ name: first, ask: *name }, *confirm] }]
- name: json_schema_2020_12_tool
  tool_name: json_schema_2020_12_tool
  output: ok
  input_schema:
    $schema: https://json-schema.org/draft/2020-12/schema
    type: object
    $defs: { address: { $anchor: addressDef, type: object } }
    properties: { address: { $ref: "#/$defs/address" } }
    allOf: [{ anyOf: [{ required: [phone] }, { required: [email] }] }]
    if: { required: [address] }
    then: { required: [phone] }
    else: { required: [email] }
    additionalProperties: false
