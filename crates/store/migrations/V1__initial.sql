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
    -- 1 if it takes up every run that becomes ready.
    serving  BIGINT NOT NULL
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
    output     TEXT
) {clustered};
CREATE INDEX runs_running ON runs (pipeline, id) WHERE status = 'running';
CREATE INDEX runs_by_job ON runs (pipeline, job, id);

CREATE TABLE journal (
    run_id   TEXT NOT NULL,
    key      TEXT NOT NULL,
    position BIGINT NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (run_id, key)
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
    UNIQUE (run_id, key)
);
CREATE INDEX waits_open ON waits (pipeline, expires_at) WHERE state = 'open';
CREATE INDEX waits_for_login ON waits (pipeline, kind) WHERE state = 'open' AND kind = 'login';

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    pipeline   TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    jobs       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE publications (
    pipeline TEXT NOT NULL,
    job      TEXT NOT NULL,
    PRIMARY KEY (pipeline, job)
);
