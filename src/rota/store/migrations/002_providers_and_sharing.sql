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

-- Failed attempts by cause, so that no page has to read a million of them. See rota.model.failures.
CREATE TABLE failures (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    code INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    time REAL NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (job, step, outcome, code)
) WITHOUT ROWID;
CREATE INDEX failures_by_time ON failures (time);
INSERT INTO failures
SELECT job, step, outcome, code, count(*), max(time), position, number FROM (
    SELECT job, step, position, number,
        json_extract(text, '$.outcome') AS outcome,
        coalesce(json_extract(text, '$.finished'), 0) AS time,
        coalesce(CASE json_extract(text, '$.outcome')
            WHEN 'exit' THEN json_extract(text, '$.exit_code')
            WHEN 'signal' THEN json_extract(text, '$.signal')
        END, 0) AS code
    FROM (SELECT *, CAST(data AS TEXT) AS text FROM attempts)
)
WHERE outcome NOT IN ('succeeded', 'checkpointed', 'preempted', 'cancelled')
GROUP BY job, step, outcome, code;
