-- What has yet to be sent: a row for each event and destination, removed on delivery.
-- `destination` is a name or a digest, never a URL. While a worker sends a row, `due_at` is the end of its lease.
CREATE TABLE signoff_notices (
    destination TEXT {bytewise} NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    id TEXT {bytewise} NOT NULL,
    attempts INTEGER NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (destination, due_at, id)
) {clustered};
