# A project directory. `ratchetflow test examples/intake --cases examples/intake/cases.yaml` needs none of these variables.
mcp:
  accounts:
    transport: { type: streamable_http, endpoint: $ACCOUNTS_URL }
    request_timeout: 1
    output_limit_bytes: 4096
    catalog:
      tools:
        balance:
          effect: read
          description: What an account owes.
          input_schema:
            type: object
            properties: { account: { type: string, pattern: "^AC-" } }
            required: [account]

models:
  small: { provider: openai_compatible, base_url: $MODEL_URL, model: $MODEL_NAME }
