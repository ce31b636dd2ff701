-- A PostgreSQL index entry takes about 2,700 bytes, so there the texts of no fixed length are indexed by a digest.
{postgres} ALTER TABLE signoff_checkpoints DROP CONSTRAINT signoff_checkpoints_pkey, REPLICA IDENTITY FULL;
{postgres} CREATE UNIQUE INDEX signoff_checkpoints_key ON signoff_checkpoints (thread_id, md5(ns), seq);
{postgres} ALTER TABLE signoff_records DROP CONSTRAINT signoff_records_pkey, REPLICA IDENTITY FULL;
{postgres} CREATE UNIQUE INDEX signoff_records_key ON signoff_records (thread_id, round, md5(key));
{postgres} ALTER TABLE signoff_items DROP CONSTRAINT signoff_items_pkey, REPLICA IDENTITY FULL;
{postgres} CREATE UNIQUE INDEX signoff_items_key ON signoff_items (md5(namespace), md5(key));
{postgres} CREATE INDEX signoff_items_prefix ON signoff_items (substr(namespace, 1, 500));

CREATE UNIQUE INDEX signoff_notices_id ON signoff_notices (destination, id);

-- `restricted` is now 0 for a question that anybody may decide, 1 if it names approvers, and 2 for operators only.
ALTER TABLE signoff_questions ADD COLUMN asked_at DOUBLE PRECISION;
DROP INDEX signoff_questions_closed;
CREATE INDEX signoff_questions_closed ON signoff_questions (restricted, closed_at, n) WHERE closed_at IS NOT NULL;

-- Whom each closed question that names approvers was open to.
CREATE TABLE signoff_past_audience (
    n BIGINT NOT NULL,
    principal TEXT NOT NULL,
    closed_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (n, principal)
) {clustered};
CREATE INDEX signoff_past_audience_closed ON signoff_past_audience (principal, closed_at, n);

CREATE INDEX signoff_questions_deadline ON signoff_questions (restricted, deadline, n)
    WHERE closed_at IS NULL AND deadline IS NOT NULL;
-- The audience now has rows for those who asked for a question, or have voted on it, too.
ALTER TABLE signoff_audience ADD COLUMN deadline DOUBLE PRECISION;
CREATE INDEX signoff_audience_deadline ON signoff_audience (principal, deadline, n) WHERE deadline IS NOT NULL;
CREATE INDEX signoff_audience_question ON signoff_audience (n);

-- What each question shows, folded for searching. Its rows are narrow, so that it is quick to read whole.
CREATE TABLE signoff_search (n {serial}, text TEXT NOT NULL);

-- Why a worker left a due thread. It holds until the thread is claimed again.
CREATE TABLE signoff_stuck (thread_id TEXT PRIMARY KEY, fence BIGINT NOT NULL, reason TEXT NOT NULL) {clustered};

ALTER TABLE signoff_notices ADD COLUMN thread_id TEXT;
