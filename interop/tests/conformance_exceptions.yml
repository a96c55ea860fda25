# The server scenarios, and single checks, that are not passed, under the reason why.
server:
# A server of tools alone has no resources, prompts, completion or logging.
- logging-set-level
- completion-complete
- tools-call-with-logging
- resources-list
- resources-read-text
- resources-read-binary
- resources-templates-read
- resources-subscribe
- resources-unsubscribe
- sep-2164-resource-not-found
- prompts-list
- prompts-get-simple
- prompts-get-with-args
- prompts-get-embedded-resource
- prompts-get-with-image
- input-required-result-non-tool-request
- caching:sep-2549-prompts-list-caching-hints
- caching:sep-2549-resources-list-caching-hints
- caching:sep-2549-resources-templates-list-caching-hints
# No job asks its client for sampling or roots, which these need.
- tools-call-sampling
- input-required-result-basic-sampling
- input-required-result-basic-list-roots
- input-required-result-multiple-input-requests
- input-required-result-capability-check
- server-stateless:sep-2575-server-rejects-undeclared-capability
- server-stateless:sep-2575-missing-capability-http-400
# A result is always the run result, as JSON.
- tools-call-image
- tools-call-audio
- tools-call-embedded-resource
- tools-call-mixed-content
- tasks-request-headers:tasks-headers-tolerate-mcp-method-on-tools-call
# These need a stream or a session. Replies are plain JSON, and a legacy client uses `resume_run`.
- server-sse-multiple-streams:server-sse-multiple-streams-session
- tools-call-with-progress
- tools-call-elicitation
- elicitation-sep1034-defaults
- elicitation-sep1330-enums
# No job requires tasks, and a failed run is a completed task with `isError`.
- tasks-required-task-error
- tasks-lifecycle:sep-2663-tasks-get-status-failed
# A client with tasks is asked inside the task, never before it.
- tasks-mrtr-composition
# `Mcp-Param-*` headers are not compared with the body: the SDK looks tools up without the token.
- http-custom-header-server-validation
