steps: [classify]
output: { pointer: /steps/classify/result }
