-- What came of each decision. `action` is an action's place in its question, and `call` tells apart the calls that
-- carry it out. The row with `action` -1 is about the run, and has `progress`.
CREATE TABLE signoff_outcomes (
    thread_id TEXT NOT NULL,
    question_id TEXT NOT NULL,
    action INTEGER NOT NULL,
    call TEXT NOT NULL,
    round BIGINT NOT NULL,
    progress TEXT,
    began_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION,
    error TEXT,
    PRIMARY KEY (thread_id, question_id, action, call)
) {clustered};

-- What Yes and No send to a node's plain questions, as an operator has declared it.
CREATE TABLE signoff_answers (
    graph TEXT NOT NULL,
    node TEXT NOT NULL,
    answers BYTEA NOT NULL,
    PRIMARY KEY (graph, node)
) {clustered};

-- What each thread says, folded for searching, as of its `updated_at`.
CREATE TABLE signoff_thread_search (
    thread_id TEXT PRIMARY KEY,
    as_of DOUBLE PRECISION,
    opening TEXT,
    text TEXT NOT NULL
);
CREATE INDEX signoff_thread_search_current ON signoff_thread_search (thread_id, as_of);
-- Quotes and dashes are now searched in the form that a keyboard has.
UPDATE signoff_search SET text = replace(replace(replace(replace(replace(replace(replace(replace(
    text, '‘', ''''), '’', ''''), 'ʼ', ''''), '“', '"'), '”', '"'), '‐', '-'), '–', '-'), '—', '-');

-- A transaction is sent whole, so its guard has to fail it in the server.
{postgres} CREATE OR REPLACE FUNCTION signoff_require(changed BIGINT) RETURNS BOOLEAN LANGUAGE plpgsql AS $$ BEGIN
    IF changed = 0 THEN RAISE 'signoff: a row has changed since it was read' USING ERRCODE = 'SG001'; END IF; RETURN true; END $$;
