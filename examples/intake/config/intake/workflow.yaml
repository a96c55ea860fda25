description: Sort a customer's message, and look up what they owe if that is their question.
input_schema:
  type: object
  properties: { message: { type: string } }
  required: [message]
defaults: { model: small }
start: sort
flows:
  sort:
    input: { message: { pointer: /payload/message } }
    transition:
      binding: { pointer: /flows/sort/result/topic }
      cases: { billing: { flow: look_up } }
      default: { outcome: needs_review }
  look_up:
    input: { account: { pointer: /flows/sort/result/account } }
    transition: { outcome: completed }
output: { pointer: /flows/look_up/result, default: null }
