-- Threads as HTTP clients know them: made before any run, and labelled. `metadata` is a JSON object.
CREATE TABLE signoff_served_threads (
    thread_id TEXT PRIMARY KEY,
    metadata TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL
) {clustered};

-- Runs started over HTTP. `fence` is the number of the claim that each took; `outcome` is NULL until it has ended.
CREATE TABLE signoff_runs (
    thread_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    fence BIGINT NOT NULL,
    metadata TEXT NOT NULL,
    outcome TEXT,
    error TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (thread_id, run_id)
) {clustered};
