# Release 0.1.0 made the state beside this file. Each job's comment says what its newest run had
# done by then. `~/fixed` was missing until a comment says otherwise, and so was `~/ask`.
defaults:
  run_history: 0
  # Nobody ever logs in to `locked`.
  preflight: { disabled: true }
workspace:
  cache: { resources: true }

mcp_servers:
- { name: s, endpoint: $S, retry: { max_attempts: 2, initial_delay_seconds: 0.01 } }
- { name: legacy, endpoint: $S, protocol: 2025-11-25 }
- { name: locked, endpoint: $S, auth: { type: oauth } }
- { name: local, command: sh, args: [$STDIO_SERVER], cwd: box }

resource_types:
- name: shell
  config:
    check: echo '[{"id":1}]'
    in: echo fetch >> ~/ledger; echo fetched > word
    out: echo put {{ .params.n }} >> ~/ledger; echo '{"id":2}'
- name: tool
  config:
    mcp:
      server: s
      check: { tool: read, args: { rows: [{ id: 3 }] }, items: /rows }
      in: { tool: read, args: { id: { pointer: /version/id } } }
      out: { tool: write }
resources:
- { name: by_shell, type: shell }
- { name: by_tool, type: tool }

tasks:
- { name: check, run: test -e ~/fixed }

agents:
- name: clerk
  source: &model { model: m, endpoint: $M }
  budget: { tokens: 10000 }
  tools:
  - { mcp: s, tool: read }
  - { mcp: s, tool: write, writes: { approve: { timeout: 10y } } }
  - read_file
  - write_file
  - run_shell
  - { name: note, description: Notes a word., run: "echo {{ .args.word }} >> ~/ledger" }
  - { agent: helper, description: Writes. }
- { name: helper, source: *model, tools: [{ mcp: s, tool: write }] }
- { name: tenant, source: *model, tools: [{ mcp: local, tool: env }] }

jobs:
# Cell `a` is done. Cell `b` has written once, and waits. Cell `c` has not begun.
- name: cell
  plan:
  - across: [{ var: v, values: [a, b, c] }]
    do:
    - { mcp: s, tool: write, name: first, arguments: { n: "first {{ .vars.v }}" } }
    - approval: &go { message: Go on?, timeout: 10y }
      when: { pointer: /vars/v, not_equals: c }
    - { mcp: s, tool: write, name: second, arguments: { n: "second {{ .vars.v }}" } }

# Row `a` is done, its outputs gathered. Row `b` has made its files, and waits.
- name: nested_cells
  plan:
  - { task: list, outputs: [list], run: "echo list >> ~/ledger; echo '[1, 2]' > list/columns" }
  - across: [{ var: row, values: [a, b] }]
    name: rows
    do:
    - task: make
      across: [{ var: column, from_file: list/columns }]
      outputs: [made]
      run: echo make >> ~/ledger; echo {{ .vars.row }}{{ .vars.column }} > made/word
    - { approval: *go, when: { pointer: /vars/row, equals: b } }
    - { task: join, inputs: [made], run: "echo $(cat made/*/word) | tee -a ~/ledger" }

# It has written twice, was rejected on its first visit, and waits on its second.
- name: loop
  plan:
  - { task: draft, run: "echo draft >> ~/ledger" }
  - { mcp: s, tool: write, arguments: { n: draft } }
  - { approval: *go, to: { failure: draft }, max_visits: 5 }
  - &last { mcp: s, tool: write, name: last, arguments: { n: last } }

# The first attempt wrote and failed. The second sent that write again, and waits.
- name: attempt_after_write
  plan:
  - attempts: 2
    do:
    - &first { mcp: s, tool: write, name: first, arguments: { n: first } }
    - { task: flaky, run: "test -e ~/tried || { touch ~/tried; false; }" }
    - approval: *go
    - *last

# The first attempt was approved, wrote and failed. The second waits before that write.
- name: attempt_before_write
  plan:
  - attempts: 2
    do: [{ approval: *go }, *first, { task: check }, *last]

# One call of `inner` is done. The second has written, and waits.
- name: sub_job
  plan:
  - { job: inner, name: one, arguments: { n: one } }
  - { job: inner, name: two, arguments: { n: two } }
  output: "{{ .steps.one.result.n }}, {{ .steps.two.result.n }}"
- name: inner
  plan:
  - { mcp: s, tool: write, name: first, arguments: { n: "first {{ .payload.n }}" } }
  - { approval: *go, name: go }
  - { mcp: s, tool: write, name: second, arguments: { n: "second {{ .payload.n }}" } }
  assert: { execution: [first, go, second] }

# In the first block a failure stopped a command. In the second, one branch has written and one waits.
- name: fail_fast
  plan:
  - try:
      in_parallel:
        fail_fast: true
        steps:
        - { task: slow, run: "echo slow >> ~/ledger; touch ~/slow; sleep 30" }
        - { task: bad, run: "echo bad >> ~/ledger; until [ -e ~/slow ]; do sleep 0.1; done; false" }
  - in_parallel:
      fail_fast: true
      steps: [*first, { do: [{ approval: *go }, *last] }]

# The first race is won, and its loser killed. In the second, one branch has failed and one waits.
- name: race
  plan:
  - name: won
    race:
      steps:
      - { task: loser, run: "echo loser >> ~/ledger; touch ~/loser; sleep 30" }
      - { task: winner, run: "echo winner >> ~/ledger; until [ -e ~/loser ]; do sleep 0.1; done; echo w" }
  - race:
      steps:
      - { task: bad, run: "echo bad >> ~/ledger; false" }
      - approval: *go
  - { mcp: s, tool: write, arguments: { n: { pointer: /steps/won/result } } }

# A race's loser had a hook that outlasted its minute of grace. Then the run waits.
- name: grace
  plan:
  - race:
      steps:
      - task: loser
        run: echo loser >> ~/ledger; touch ~/begun; sleep 30
        on_abort: { task: linger, run: "echo linger >> ~/ledger; sleep 90" }
      - { task: winner, run: "until [ -e ~/begun ]; do sleep 0.1; done" }
  - approval: *go
  - *last

# The command failed. Its hook has run a command and written, and waits.
- name: failure_hook
  plan:
  - task: bad
    run: echo bad >> ~/ledger; false
    on_failure:
      do: [{ task: tidy, run: "echo tidy >> ~/ledger" }, *first, { approval: *go }, *last]
    ensure: { task: always, run: "echo always >> ~/ledger" }

# The plan and its `on_success` are done. The job's `ensure` has written, and waits.
- name: ensure
  plan:
  - task: toil
    run: echo work | tee -a ~/ledger
    on_success: { task: cheer, run: "echo cheer >> ~/ledger" }
  ensure:
    do: [*first, { approval: *go }, *last]

# The command ran over its time. Then the run waits.
- name: timeout_in_try
  plan:
  - try: { task: slow, timeout: 500ms, run: "echo slow >> ~/ledger; sleep 30" }
  - approval: *go
  - { mcp: s, tool: write, arguments: { n: { pointer: /steps/slow/error/code } } }

# It has used some of the job's time and of the block's, and waits.
- name: job_timeout
  timeout: 1h
  plan:
  - timeout: 1h
    do: [{ task: toil, run: "echo work >> ~/ledger; sleep 0.1" }, { approval: *go }]
  - *last

# Of each kind of guard, one held and one did not. The shell's would now answer otherwise.
- name: guards
  plan:
  - { task: a, when: "test ! -e ~/fixed", run: "echo a | tee -a ~/ledger" }
  - { task: b, when: "test -e ~/fixed", run: "echo b >> ~/ledger" }
  - { task: c, when: { pointer: /steps/a/result, equals: a }, run: "echo c >> ~/ledger" }
  - { task: d, when: { pointer: /steps/a/result, equals: z }, run: "echo d >> ~/ledger" }
  - approval: *go
  - *last

# It fetched by a command, then the same from the cache, then by a tool, and waits.
- name: get
  plan:
  - get: by_shell
  - { get: cached, resource: by_shell }
  - get: by_tool
  - approval: *go
  - task: show
    inputs: [by_shell, cached, by_tool]
    run: echo $(cat by_shell/word cached/word by_tool/result.json) | tee -a ~/ledger

# It has put once by a tool and once by a command, and waits.
- name: put
  plan:
  - &pack { task: pack, outputs: [box], run: "echo pack >> ~/ledger; echo packed > box/word" }
  - { put: by_tool, name: first, inputs: [box], params: { n: first, text: { file: box/word } } }
  - { put: by_shell, name: second, params: { n: second } }
  - approval: *go
  - { put: by_shell, name: third, params: { n: "after {{ .steps.second.result.id }}" } }
  - { put: by_tool, name: last, inputs: [box], params: { n: { file: box/word } } }

# It has loaded the var and had one answer, and waits for another.
- name: load_var
  plan:
  - *pack
  - { load_var: word, inputs: [box], file: box/word }
  - { name: one, ask: { message: One?, timeout: 10y } }
  - { name: two, ask: { message: Two?, timeout: 10y, schema: { type: integer }, default: 1 } }
  - { mcp: s, tool: write, arguments: { n: "((word)) {{ .steps.one.result }} {{ .steps.two.result }}" } }

# It has read two pages, and waits.
- name: pages
  plan:
  - { mcp: s, tool: read, arguments: { paged: true }, items: /rows, page: { next: /next, argument: after } }
  - approval: *go
  - { mcp: s, tool: write, arguments: { n: { pointer: /steps/read/result } } }

# A read and an idempotent write each got a 503, and succeeded on their second try. Then it waits.
- name: retried
  plan:
  - { mcp: s, tool: read, arguments: { n: busy } }
  - { mcp: s, tool: upsert, arguments: { n: busy } }
  - approval: *go
  - *last

# The tool's first form is answered. It waits at the second, with the state `second`.
- name: form
  plan: [{ mcp: s, tool: write, arguments: { n: form } }]

# A legacy server's question was answered while its call stayed open. Then the run waits.
- name: held_form
  plan:
  - { mcp: legacy, tool: write, arguments: { n: held } }
  - approval: *go
  - *last

# The call became the task `t1`, whose first form is answered. It waits at the second.
- name: tool_task
  plan: [{ mcp: s, tool: write, arguments: { n: task } }]

# After a write, one branch got a 401 and waits for a login, and the other for an approval.
- name: login
  plan:
  - *first
  - race:
      steps: [{ mcp: locked, tool: write, arguments: { n: locked } }, { approval: *go }]
  - *last

# One write needed no approval, one was approved and sent, and the last waits for its own.
- name: approve
  plan:
  - mcp: s
    tool: write
    name: small
    arguments: { n: small }
    writes: { approve: { when: { pointer: /payload/large, present: true } } }
  - { mcp: s, tool: write, name: first, arguments: { n: first }, writes: &approve { approve: { timeout: 10y } } }
  - { mcp: s, tool: write, name: last, arguments: { n: last }, writes: *approve }

# The server hung up on the write.
- name: uncertain
  plan: [&lost { mcp: s, tool: write, name: lost, arguments: { n: lost } }, *last]

# The server hung up on the write, and again after a person's `retry`.
- name: uncertain_again
  plan: [*lost, *last]

# Its process was killed during the write, and none has taken the run up since.
- name: killed
  plan: [*first, { mcp: s, tool: write, name: stalled, arguments: { n: stalled } }, *last]

# In its first turn the model read, called a tool that it does not have, and wrote `box/draft`.
# In its second it ran a shell command and `note`, and had `helper` write. In its third it
# wrote `box/late`, and asked for a write, which waits for its approval.
- name: agent
  budget: { tokens: 10000 }
  plan:
  - *pack
  - agent: clerk
    prompt: Work.
    inputs: [box]
    outputs: [box]
    context_paths: [box/word]
  - { task: show, inputs: [box], run: "echo $(cat box/draft box/shell box/late) | tee -a ~/ledger" }

# The budget admitted the first cell, whose model wrote, and not the second. Another agent
# called a stdio server in its workspace, and saved its files. Then the run waits.
- name: finished_agents
  plan:
  - agent: helper
    prompt: Write.
    across: [{ var: v, values: [a, b] }]
    budget: { tokens: 250, reserve_per_cell: 200 }
  - *pack
  - { agent: tenant, prompt: Call., inputs: [box], outputs: [box], assert: { files: [box/word] } }
  - approval: *go
  - task: show
    inputs: [box]
    run: echo {{ toJson .steps.helper.result }} $(cat box/word) | tee -a ~/ledger

# A token started it, within the caller's trace. It has written, and waits.
- name: traced
  plan: [*first, { approval: *go }, *last]

# A token started it. One cell has failed, and the other waits.
- name: private_wait
  plan:
  - across: [{ var: v, values: [secret-one, secret-two] }]
    max_in_flight: 2
    do:
    - { task: bad, across: [{ var: w, values: [secret-three] }], run: "test {{ .vars.v }} = secret-two" }
    - { approval: *go, across: [{ var: w, values: [secret-four] }] }

# A token started it, and it failed in its cell.
- name: private_error
  plan: [{ task: bad, across: [{ var: v, values: [secret-one] }], run: "false" }]

# Each `resumed_…` job failed at `check`, and was resumed with `~/fixed` and `~/ask` in place.

# It waits before all that it inherits: a write, one that a person said was `done`, and a command.
- name: resumed_before
  plan:
  - &ask { approval: *go, name: asked, when: "test -e ~/ask" }
  - *first
  - *lost
  - &pay { task: pay, run: "echo pay >> ~/ledger" }
  - task: check
  - *last

# It has taken one write over, and waits before two more.
- name: resumed_between
  plan:
  - *first
  - *ask
  - &second { mcp: s, tool: write, name: second, arguments: { n: second } }
  - *pay
  - task: check
  - *last

# It has taken over an approval and two writes, has written anew, and waits.
- name: resumed_after
  plan: [{ approval: *go }, *first, *pay, { task: check }, *second, *ask, *last]

# It was resumed `--from second`, and waits before that step.
- name: resumed_from
  plan: [*first, *ask, *second, { task: check }, *last]

# A new read came first, so it asks again for the approval of a write that it inherits.
- name: resumed_approve
  plan:
  - { mcp: s, tool: read, when: "test -e ~/ask" }
  - { mcp: s, tool: write, name: first, arguments: { n: first }, writes: *approve }
  - task: check
  - *last

# It has taken over a race and a loop of two visits, and waits before another of each.
- name: resumed_race_and_loop
  plan:
  - name: early
    race:
      steps:
      - { task: loser1, run: "echo loser >> ~/ledger; touch ~/loser1; sleep 30" }
      - { task: winner1, run: "echo winner >> ~/ledger; until [ -e ~/loser1 ]; do sleep 0.1; done; echo w1" }
  - { task: count1, run: "echo count >> ~/ledger; echo >> ~/count1; grep -c '' ~/count1" }
  - { task: enough1, run: "test {{ .steps.count1.result }} = 2", to: { failure: count1 }, max_visits: 3 }
  - *ask
  - name: late
    race:
      steps:
      - { task: loser2, run: "echo loser >> ~/ledger; touch ~/loser2; sleep 30" }
      - { task: winner2, run: "echo winner >> ~/ledger; until [ -e ~/loser2 ]; do sleep 0.1; done; echo w2" }
  - { task: count2, run: "echo count >> ~/ledger; echo >> ~/count2; grep -c '' ~/count2" }
  - { task: enough2, run: "test {{ .steps.count2.result }} = 2", to: { failure: count2 }, max_visits: 3 }
  - task: check
  - mcp: s
    tool: write
    arguments:
      n: "{{ .steps.early.result }} {{ .steps.count1.result }} {{ .steps.late.result }} {{ .steps.count2.result }}"

# It has taken over one conversation that wrote, and waits before another.
- name: resumed_agent
  plan:
  - { agent: helper, name: early, prompt: Write. }
  - *ask
  - { agent: helper, name: late, prompt: Write more. }
  - task: check
  - { mcp: s, tool: write, arguments: { n: "{{ .steps.early.result }} {{ .steps.late.result }}" } }

# It wrote by a tool and by a command, and failed at `check`.
- name: failed_after_write
  plan:
  - { mcp: s, tool: write, name: charge, arguments: { n: charge } }
  - *pay
  - task: check
  - *last

# The tool declined the first write. The route led to `second`, and the run failed at `check`.
- name: failed_after_route
  plan:
  - { mcp: s, tool: write, name: declined, arguments: { n: declined }, to: { success: last, failure: second } }
  - *second
  - task: check
  - *last

# It was cancelled during the command.
- name: cancelled
  plan: [{ task: pay, run: "echo pay >> ~/ledger; touch ~/paying; test -e ~/fixed || sleep 30" }, *last]

# The first run wrote, and failed at `check`. It was resumed with only `~/ask` in place, and that
# run failed at `early`, so the write is in its inheritance and not in its journal.
- name: failed_before_inherited_write
  plan:
  - { task: early, when: "test -e ~/ask", run: "test -e ~/fixed" }
  - { mcp: s, tool: write, name: refund, arguments: { n: refund } }
  - task: check
  - *last
