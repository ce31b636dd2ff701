CREATE TABLE signoff_threads (
    thread_id TEXT PRIMARY KEY,
    graph TEXT NOT NULL,
    nonce TEXT NOT NULL,
    status TEXT NOT NULL,
    fence BIGINT NOT NULL,
    stamp BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    holder TEXT,
    lease_until DOUBLE PRECISION,
    due_at DOUBLE PRECISION,
    woken INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    failure BYTEA,
    settings BYTEA,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL
) {clustered};
CREATE INDEX signoff_threads_due ON signoff_threads (graph, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX signoff_threads_failed ON signoff_threads (thread_id) WHERE status = 'failed';

CREATE TABLE signoff_checkpoints (
    thread_id TEXT NOT NULL,
    ns TEXT NOT NULL,
    seq BIGINT NOT NULL,
    parent BIGINT,
    base BIGINT NOT NULL,
    owner TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (thread_id, ns, seq)
);

-- Results of tasks and once() calls in a top-level step that has not ended.
CREATE TABLE signoff_records (
    thread_id TEXT NOT NULL,
    round BIGINT NOT NULL,
    key TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (thread_id, round, key)
) {clustered};

CREATE TABLE signoff_questions (
    n {serial},
    id TEXT {bytewise} NOT NULL UNIQUE,
    thread_id TEXT NOT NULL,
    graph TEXT NOT NULL,
    round BIGINT NOT NULL,
    restricted INTEGER NOT NULL,
    status TEXT NOT NULL,
    deadline DOUBLE PRECISION,
    alarm_at DOUBLE PRECISION,
    closed_at DOUBLE PRECISION,
    body BYTEA NOT NULL
);
CREATE INDEX signoff_questions_thread ON signoff_questions (thread_id, round);
CREATE INDEX signoff_questions_pending ON signoff_questions (restricted, n) WHERE closed_at IS NULL;
CREATE INDEX signoff_questions_closed ON signoff_questions (closed_at) WHERE closed_at IS NOT NULL;
CREATE INDEX signoff_questions_alarm ON signoff_questions (alarm_at) WHERE alarm_at IS NOT NULL;

-- Who may decide each pending question that names approvers, and from when.
CREATE TABLE signoff_audience (
    principal TEXT NOT NULL,
    n BIGINT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (principal, n)
) {clustered};

-- The audit trail. It is also the outbox: `unsent` marks events that people may be notified of.
CREATE TABLE signoff_events (
    n {serial},
    thread_id TEXT NOT NULL,
    question_id TEXT,
    kind TEXT NOT NULL,
    actor TEXT,
    at DOUBLE PRECISION NOT NULL,
    detail BYTEA NOT NULL,
    unsent INTEGER
);
CREATE INDEX signoff_events_thread ON signoff_events (thread_id, n);
CREATE INDEX signoff_events_unsent ON signoff_events (n) WHERE unsent IS NOT NULL;

-- The long-term store.
CREATE TABLE signoff_items (
    namespace TEXT {bytewise} NOT NULL,
    key TEXT NOT NULL,
    value BYTEA NOT NULL,
    vectors BYTEA,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (namespace, key)
) {clustered};
