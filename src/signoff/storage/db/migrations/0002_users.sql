-- API keys, browser sessions and one-time links, each by the SHA-256 of its secret. A user is a row of kind 'key'.
CREATE TABLE signoff_credentials (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    memberships TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
) {clustered};
CREATE UNIQUE INDEX signoff_credentials_user ON signoff_credentials (name) WHERE kind = 'key';
