-- One text for every database. Times are milliseconds since 1970. JSON is kept as text, which
-- also keeps NUL out of the columns. {clustered} stores a table in the order of its key.

CREATE TABLE versions (
    pipeline TEXT NOT NULL,
    id       TEXT NOT NULL,
    -- Rises each time a version becomes the current one.
    position BIGINT NOT NULL,
    saved_at BIGINT NOT NULL,
    sources  TEXT NOT NULL,
    PRIMARY KEY (pipeline, id)
);

-- The processes that walk runs.
CREATE TABLE owners (
    id       TEXT PRIMARY KEY,
    pipeline TEXT NOT NULL,
    -- The jobs whose runs it takes up when they become ready: a list, or null for all.
    serves   TEXT,
    -- Where it keeps artifacts.
    artifacts TEXT NOT NULL,
    -- On PostgreSQL, when it last renewed its lease.
    seen_at  BIGINT NOT NULL
);

-- The version that a server with no files runs.
CREATE TABLE deployments (
    pipeline TEXT PRIMARY KEY,
    version  TEXT NOT NULL
);

-- OAuth logins, encrypted.
CREATE TABLE logins (
    key          TEXT PRIMARY KEY,
    sealed       TEXT,
    holder       TEXT NOT NULL,
    locked_until BIGINT NOT NULL
);

CREATE TABLE runs (
    id         TEXT PRIMARY KEY,
    pipeline   TEXT NOT NULL,
    job        TEXT NOT NULL,
    version    TEXT NOT NULL,
    source     TEXT NOT NULL,
    token_id   TEXT,
    started_at BIGINT NOT NULL,
    -- The journal's format. A process claims only runs of its own.
    format     BIGINT NOT NULL,
    status     TEXT NOT NULL,
    -- A running run with no owner is ready to be claimed.
    owner      TEXT,
    -- Counts answers, expiries and cancels, so that parking can tell if it missed one.
    wakeups    BIGINT NOT NULL DEFAULT 0,
    cancelled  BIGINT NOT NULL DEFAULT 0,
    ended_at   BIGINT,
    metrics    TEXT NOT NULL,
    error      TEXT,
    output     TEXT,
    -- 1 until its limits, which are the next two columns, let it start.
    queued     BIGINT NOT NULL,
    max_in_flight BIGINT,
    serial_groups TEXT,
    -- The run that resumed it.
    successor  TEXT,
    -- 1 once its journal is gone, and only its result and answers are kept.
    pruned     BIGINT NOT NULL DEFAULT 0
) {clustered};
CREATE INDEX runs_running ON runs (pipeline, id) WHERE status = 'running' AND queued = 0;
CREATE INDEX runs_queued ON runs (pipeline, job, id) WHERE queued = 1;
CREATE INDEX runs_by_job ON runs (pipeline, job, id, source);
-- For the history's filters. The usual run is in neither, and so does not pay for them.
CREATE INDEX runs_by_status ON runs (pipeline, job, status, id) WHERE status <> 'succeeded';
CREATE INDEX runs_by_source ON runs (pipeline, job, source, id) WHERE source <> 'API';

CREATE TABLE run_keys (
    pipeline    TEXT NOT NULL,
    key         TEXT NOT NULL,
    run_id      TEXT NOT NULL,
    -- Of the run's input.
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (pipeline, key)
) {clustered};
CREATE INDEX keys_of_run ON run_keys (run_id);

-- Webhooks, stored in the same commit as what they tell of.
CREATE TABLE notices (
    id       TEXT PRIMARY KEY,
    pipeline TEXT NOT NULL,
    run_id   TEXT,
    job      TEXT NOT NULL,
    version  TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    -- Both are null once it is delivered or given up. The row stays, so that it is not sent again.
    due_at   BIGINT,
    body     TEXT
);
CREATE INDEX notices_due ON notices (pipeline, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notices_of_run ON notices (run_id);

CREATE TABLE journal (
    run_id   TEXT NOT NULL,
    key      TEXT NOT NULL,
    position BIGINT NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
) {clustered};

CREATE TABLE waits (
    id         TEXT PRIMARY KEY,
    pipeline   TEXT NOT NULL,
    run_id     TEXT NOT NULL,
    key        TEXT NOT NULL,
    kind       TEXT NOT NULL,
    opened_at  BIGINT NOT NULL,
    expires_at BIGINT,
    state      TEXT NOT NULL,
    question   TEXT NOT NULL,
    answer     TEXT,
    -- The question's approvers.
    audience   TEXT NOT NULL,
    UNIQUE (run_id, key)
);
CREATE INDEX waits_open ON waits (pipeline, expires_at) WHERE state = 'open';
CREATE INDEX waits_by_audience ON waits (pipeline, audience, expires_at) WHERE state = 'open';
CREATE INDEX waits_for_login ON waits (pipeline, kind) WHERE state = 'open' AND kind = 'login';

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    pipeline   TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    jobs       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT,
    expires_at BIGINT,
    used_at    BIGINT,
    tenant_id  TEXT,
    principal_id TEXT
);

-- These four tables serve all the pipelines of a state.
CREATE TABLE users (
    name          TEXT PRIMARY KEY,
    role          TEXT NOT NULL,
    member_of     TEXT NOT NULL,
    password_hash TEXT NOT NULL
);

CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE rates (
    subject TEXT PRIMARY KEY,
    taken   BIGINT NOT NULL
);

-- For each subject, a ring of the times of its latest events.
CREATE TABLE rate_events (
    subject TEXT NOT NULL,
    slot    BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    PRIMARY KEY (subject, slot)
) {clustered};

CREATE TABLE publications (
    pipeline TEXT NOT NULL,
    job      TEXT NOT NULL,
    PRIMARY KEY (pipeline, job)
);

CREATE TABLE group_holds (
    pipeline TEXT NOT NULL,
    name     TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    PRIMARY KEY (pipeline, name)
);

CREATE TABLE resources (
    pipeline     TEXT NOT NULL,
    name         TEXT NOT NULL,
    due_at       BIGINT NOT NULL DEFAULT 0,
    -- The position of the last version seen.
    sightings    BIGINT NOT NULL DEFAULT 0,
    poll_cursor  TEXT,
    succeeded_at BIGINT,
    failed_at    BIGINT,
    error        TEXT,
    -- Polls that have failed in a row.
    failures     BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (pipeline, name)
);

CREATE TABLE resource_versions (
    pipeline TEXT NOT NULL,
    resource TEXT NOT NULL,
    digest   TEXT NOT NULL,
    position BIGINT NOT NULL,
    -- 1 if, when first seen, it was listed before a version that had been seen earlier.
    is_late  BIGINT NOT NULL DEFAULT 0,
    -- Pruning clears this and keeps the row, so that a seen version is never new again.
    body     TEXT,
    PRIMARY KEY (pipeline, resource, digest)
) {clustered};

CREATE INDEX resource_history ON resource_versions (pipeline, resource, position)
    WHERE body IS NOT NULL;

-- The versions that a job has made a run for.
CREATE TABLE takes (
    pipeline TEXT NOT NULL,
    job      TEXT NOT NULL,
    resource TEXT NOT NULL,
    digest   TEXT NOT NULL,
    PRIMARY KEY (pipeline, job, resource, digest)
) {clustered};

-- The versions that a successful run fetched.
CREATE TABLE passes (
    pipeline TEXT NOT NULL,
    job      TEXT NOT NULL,
    resource TEXT NOT NULL,
    digest   TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    PRIMARY KEY (pipeline, resource, digest, job, run_id)
) {clustered};

-- Numbers that only rise: the end of a resource's backlog, a schedule's last firing.
CREATE TABLE marks (
    pipeline TEXT NOT NULL,
    job      TEXT NOT NULL,
    subject  TEXT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (pipeline, job, subject)
);

CREATE TABLE artifact_uses (
    artifact TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    PRIMARY KEY (run_id, artifact)
) {clustered};

CREATE INDEX artifact_users ON artifact_uses (artifact);

CREATE TABLE fetch_cache (
    pipeline TEXT NOT NULL,
    hash     TEXT NOT NULL,
    artifact TEXT NOT NULL,
    used_at  BIGINT NOT NULL,
    PRIMARY KEY (pipeline, hash)
);
