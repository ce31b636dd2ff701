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
