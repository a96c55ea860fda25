# The state beside this file has a run that was killed in `send`, and so waits with no deadline.
jobs:
- name: j
  plan:
  - { task: pack, outputs: [box], run: "echo {{ .payload.word }} > box/word" }
  - approval: { message: Send? }
  - { task: send, run: sleep 60 }
  - { task: unpack, inputs: [box], run: "cat box/word >> ~/ledger" }
