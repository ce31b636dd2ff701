-- The threads that came from LangGraph's tables. A row outlasts its thread, so that a deleted one does not come back.
-- `version` is that of LangGraph's rows at the time. `checkpoints` maps their ids to the ones that they have here.
CREATE TABLE signoff_imported_threads (thread_id TEXT PRIMARY KEY, version TEXT NOT NULL, checkpoints BYTEA);

-- The same for the store's items, by a digest of namespace and key.
CREATE TABLE signoff_imported_items (digest TEXT PRIMARY KEY, version TEXT NOT NULL) {clustered};
