SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.artifact_uses (
    artifact text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.deployments (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.fetch_cache (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    artifact text NOT NULL COLLATE pg_catalog."C",
    used_at bigint NOT NULL
);
CREATE TABLE public.group_holds (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.journal (
    run_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    record text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.logins (
    key text NOT NULL COLLATE pg_catalog."C",
    sealed text COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    locked_until bigint NOT NULL
);
CREATE TABLE public.marks (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL
);
CREATE TABLE public.notices (
    id text NOT NULL COLLATE pg_catalog."C",
    pipeline text NOT NULL COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    attempts bigint DEFAULT 0 NOT NULL,
    due_at bigint,
    body text COLLATE pg_catalog."C"
);
CREATE TABLE public.owners (
    id text NOT NULL COLLATE pg_catalog."C",
    pipeline text NOT NULL COLLATE pg_catalog."C",
    serves text COLLATE pg_catalog."C",
    artifacts text NOT NULL COLLATE pg_catalog."C",
    seen_at bigint NOT NULL
);
CREATE TABLE public.passes (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    resource text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.publications (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.rate_events (
    subject text NOT NULL COLLATE pg_catalog."C",
    slot bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.rates (
    subject text NOT NULL COLLATE pg_catalog."C",
    taken bigint NOT NULL
);
CREATE TABLE public.refinery_schema_history (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);
CREATE TABLE public.resource_versions (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    resource text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    is_late bigint DEFAULT 0 NOT NULL,
    body text COLLATE pg_catalog."C"
);
CREATE TABLE public.resources (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    due_at bigint DEFAULT 0 NOT NULL,
    sightings bigint DEFAULT 0 NOT NULL,
    poll_cursor text COLLATE pg_catalog."C",
    succeeded_at bigint,
    failed_at bigint,
    error text COLLATE pg_catalog."C",
    failures bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.run_keys (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.runs (
    id text NOT NULL COLLATE pg_catalog."C",
    pipeline text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    token_id text COLLATE pg_catalog."C",
    started_at bigint NOT NULL,
    format bigint NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    wakeups bigint DEFAULT 0 NOT NULL,
    cancelled bigint DEFAULT 0 NOT NULL,
    ended_at bigint,
    metrics text NOT NULL COLLATE pg_catalog."C",
    error text COLLATE pg_catalog."C",
    output text COLLATE pg_catalog."C",
    queued bigint NOT NULL,
    max_in_flight bigint,
    serial_groups text COLLATE pg_catalog."C",
    successor text COLLATE pg_catalog."C",
    pruned bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.sessions (
    hash text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);
CREATE TABLE public.takes (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    resource text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    pipeline text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    jobs text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    revoked_at bigint,
    expires_at bigint,
    used_at bigint,
    tenant_id text COLLATE pg_catalog."C",
    principal_id text COLLATE pg_catalog."C"
);
CREATE TABLE public.users (
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    member_of text NOT NULL COLLATE pg_catalog."C",
    password_hash text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.versions (
    pipeline text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    saved_at bigint NOT NULL,
    sources text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.waits (
    id text NOT NULL COLLATE pg_catalog."C",
    pipeline text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    opened_at bigint NOT NULL,
    expires_at bigint,
    state text NOT NULL COLLATE pg_catalog."C",
    question text NOT NULL COLLATE pg_catalog."C",
    answer text COLLATE pg_catalog."C",
    audience text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO public.artifact_uses VALUES ('7848dab3869a922e8b880e5fbc9f8e394633a932707dfae4a541cfca72ca5eab', '01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc');
INSERT INTO public.journal VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '#input', 0, '{"kind":"input","step":"","at":1799082170135,"duration_ms":0,"hash":"","outcome":{"done":{"payload":{"word":"kept"},"metadata":{"run_id":"01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc","source":"API","started_at":"2027-01-04T17:02:50.135Z","scheduled_for":null,"identity":{"tenant_id":null,"principal_id":null}}}}}');
INSERT INTO public.journal VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/pack/#intent', 1, '{"kind":"command","step":"pack","at":1799082170142,"duration_ms":5,"hash":"321731b633a89d4c3940bce7c25217d2","request":{"run":"echo \"${RATCHETFLOW_VALUE_0}\" > box/word","values":{"RATCHETFLOW_VALUE_0":"kept"},"outputs":["box"]},"outcome":"intent"}');
INSERT INTO public.journal VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/pack', 2, '{"kind":"command","step":"pack","at":1799082170154,"duration_ms":18,"hash":"321731b633a89d4c3940bce7c25217d2","outcome":{"done":{"result":"","outputs":{"box":"7848dab3869a922e8b880e5fbc9f8e394633a932707dfae4a541cfca72ca5eab"}}}}');
INSERT INTO public.journal VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/send/#intent', 3, '{"kind":"command","step":"send","at":1799082170423,"duration_ms":0,"hash":"ce59e579f16fa7affbca48106e23f2b1","request":{"run":"sleep 60"},"outcome":"intent"}');
INSERT INTO public.journal VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/send', 4, '{"kind":"command","step":"send","at":1799082172492,"duration_ms":0,"hash":"ce59e579f16fa7affbca48106e23f2b1","request":{"run":"sleep 60"},"outcome":{"unknown":{"class":"errored","error":{"code":"DEPENDENCY_FAILURE","message":"the process stopped before the outcome was recorded"}}}}');
INSERT INTO public.publications VALUES ('pipeline.yml', 'j');
INSERT INTO public.rate_events VALUES ('token pipeline.yml 01a2e1a7-52e2-7435-8829-ad10ff8d286e', 0, 1799082170135);
INSERT INTO public.rates VALUES ('token pipeline.yml 01a2e1a7-52e2-7435-8829-ad10ff8d286e', 1);
INSERT INTO public.refinery_schema_history VALUES (1, 'initial', '2027-01-04T17:02:56.086830508Z', '1265838328052697454');
INSERT INTO public.runs VALUES ('01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', 'pipeline.yml', 'j', '5774649f61947c9839766a8213c6fb38', 'API', '01a2e1a7-52e2-7435-8829-ad10ff8d286e', 1799082170135, 1, 'waiting', NULL, 1, 0, NULL, '{"tool_calls":0,"model_requests":0,"tokens_in":0,"tokens_out":0}', NULL, NULL, 0, NULL, NULL, NULL, 0);
INSERT INTO public.sessions VALUES ('24b02ae17c41f2caabc2a449ca02b8a1865ac869260680b86a42aef053313fee', 'setup', '', 1799168572485);
INSERT INTO public.sessions VALUES ('362f6417b7597f7845f0528ace306dbb48a5b5578ef1e34692ffd024bea1d8ae', 'setup', '', 1799168569136);
INSERT INTO public.tokens VALUES ('01a2e1a7-52e2-7435-8829-ad10ff8d286e', 'pipeline.yml', 'd900465e24995cbbcf3411ed211b159642043c2c7e76c01d8aafdfeccc80dcf4', 'j', '["j"]', 1799082169058, NULL, NULL, 1799082170131, NULL, NULL);
INSERT INTO public.versions VALUES ('pipeline.yml', '5774649f61947c9839766a8213c6fb38', 1, 1799082168986, '{"root":"pipeline.yml","files":{"pipeline.yml":"# The state beside this file has a run that was killed in `send`, and so waits with no deadline.\njobs:\n- name: j\n  plan:\n  - { task: pack, outputs: [box], run: \"echo {{ .payload.word }} > box/word\" }\n  - approval: { message: Send? }\n  - { task: send, run: sleep 60 }\n  - { task: unpack, inputs: [box], run: \"cat box/word >> ~/ledger\" }\n"},"vars":{}}');
INSERT INTO public.waits VALUES ('01a2e1a7-572b-73ea-b9df-a03d03c9d04a', 'pipeline.yml', '01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/approval', 'approval', 1799082170155, 1799686970155, 'answered', '{"step":"approval","prompt":"Send?","schema":null,"draft":null,"details":null,"approvers":[],"declinable":false,"request":"06b4ea12504e2922c563fa006af089c5","position":3,"holds_call":false}', '{"response":true,"by":"token:j","token_id":"01a2e1a7-52e2-7435-8829-ad10ff8d286e","at":1799082170418,"comment":null}', '[]');
INSERT INTO public.waits VALUES ('01a2e1a7-604c-77ed-b709-bd35d8d3a638', 'pipeline.yml', '01a2e1a7-5717-71a5-a712-ad5eb4e0a6fc', '/send/#uncertain', 'uncertain', 1799082172492, NULL, 'open', '{"step":"send","prompt":"The command may or may not have happened (the process stopped before the outcome was recorded). Find out, then answer `done` if it did, `retry` to do it again, or `fail` to give up.","schema":null,"draft":null,"details":{"run":"sleep 60"},"approvers":[],"declinable":false,"request":"252bffef8d716c29129f194a00421ef6","position":5,"holds_call":false}', NULL, '[]');
ALTER TABLE ONLY public.artifact_uses
    ADD CONSTRAINT artifact_uses_pkey PRIMARY KEY (run_id, artifact);
ALTER TABLE ONLY public.deployments
    ADD CONSTRAINT deployments_pkey PRIMARY KEY (pipeline);
ALTER TABLE ONLY public.fetch_cache
    ADD CONSTRAINT fetch_cache_pkey PRIMARY KEY (pipeline, hash);
ALTER TABLE ONLY public.group_holds
    ADD CONSTRAINT group_holds_pkey PRIMARY KEY (pipeline, name);
ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY public.logins
    ADD CONSTRAINT logins_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (pipeline, job, subject);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.passes
    ADD CONSTRAINT passes_pkey PRIMARY KEY (pipeline, resource, digest, job, run_id);
ALTER TABLE ONLY public.publications
    ADD CONSTRAINT publications_pkey PRIMARY KEY (pipeline, job);
ALTER TABLE ONLY public.rate_events
    ADD CONSTRAINT rate_events_pkey PRIMARY KEY (subject, slot);
ALTER TABLE ONLY public.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY public.refinery_schema_history
    ADD CONSTRAINT refinery_schema_history_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.resource_versions
    ADD CONSTRAINT resource_versions_pkey PRIMARY KEY (pipeline, resource, digest);
ALTER TABLE ONLY public.resources
    ADD CONSTRAINT resources_pkey PRIMARY KEY (pipeline, name);
ALTER TABLE ONLY public.run_keys
    ADD CONSTRAINT run_keys_pkey PRIMARY KEY (pipeline, key);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.takes
    ADD CONSTRAINT takes_pkey PRIMARY KEY (pipeline, job, resource, digest);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (pipeline, id);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_run_id_key_key UNIQUE (run_id, key);
CREATE INDEX artifact_users ON public.artifact_uses USING btree (artifact);
CREATE INDEX keys_of_run ON public.run_keys USING btree (run_id);
CREATE INDEX notices_due ON public.notices USING btree (pipeline, due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX notices_of_run ON public.notices USING btree (run_id);
CREATE INDEX resource_history ON public.resource_versions USING btree (pipeline, resource, "position") WHERE (body IS NOT NULL);
CREATE INDEX runs_by_job ON public.runs USING btree (pipeline, job, id, source);
CREATE INDEX runs_by_source ON public.runs USING btree (pipeline, job, source, id) WHERE (source <> 'API'::text);
CREATE INDEX runs_by_status ON public.runs USING btree (pipeline, job, status, id) WHERE (status <> 'succeeded'::text);
CREATE INDEX runs_queued ON public.runs USING btree (pipeline, job, id) WHERE (queued = 1);
CREATE INDEX runs_running ON public.runs USING btree (pipeline, id) WHERE ((status = 'running'::text) AND (queued = 0));
CREATE INDEX waits_by_audience ON public.waits USING btree (pipeline, audience, expires_at) WHERE (state = 'open'::text);
CREATE INDEX waits_for_login ON public.waits USING btree (pipeline, kind) WHERE ((state = 'open'::text) AND (kind = 'login'::text));
CREATE INDEX waits_open ON public.waits USING btree (pipeline, expires_at) WHERE (state = 'open'::text);
