steps: [balance]
output: { pointer: /steps/balance/result }
