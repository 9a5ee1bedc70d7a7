ALTER TABLE counters ADD COLUMN pilot INTEGER NOT NULL DEFAULT 0;

-- Tells this server's jobs in an engine from those of the same account's other servers.
CREATE TABLE identity (id TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(5))));

CREATE TABLE mailboxes (
    name TEXT PRIMARY KEY,
    provider TEXT NOT NULL,
    data BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE tokens (id TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE consumers (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE share_samples (
    time REAL NOT NULL,
    consumer TEXT NOT NULL,
    deserved REAL NOT NULL,
    used REAL NOT NULL,
    PRIMARY KEY (time, consumer)
) WITHOUT ROWID;

-- What a later allocation says of an earlier one, by the earlier. `kind` is `next` or `preempted_by`.
CREATE TABLE allocation_links (
    allocation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    later INTEGER NOT NULL,
    PRIMARY KEY (allocation, kind, later)
) WITHOUT ROWID;

CREATE TABLE versions (
    job INTEGER NOT NULL,
    version INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, version)
) WITHOUT ROWID;
