-- A `data` column holds a record of rota.model.records as JSON. The other columns of such a table
-- repeat parts of it for look-up. `step` is a step's place in its job.

CREATE TABLE counters (job INTEGER NOT NULL, allocation INTEGER NOT NULL);
INSERT INTO counters VALUES (0, 0);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    token TEXT NOT NULL,
    state TEXT NOT NULL,
    finished REAL,
    blocked_by INTEGER,
    data BLOB NOT NULL
);
CREATE UNIQUE INDEX jobs_by_token ON jobs (owner, token);
CREATE INDEX jobs_by_name ON jobs (owner, name);
CREATE INDEX jobs_unfinished ON jobs (id) WHERE finished IS NULL;
CREATE INDEX jobs_blocked ON jobs (blocked_by) WHERE blocked_by IS NOT NULL;

-- Apart from `jobs`, because a spec can be large and a job's row changes with every commit.
CREATE TABLE specs (job INTEGER PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE steps (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step)
) WITHOUT ROWID;

CREATE TABLE chunks (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    chunk INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, chunk)
) WITHOUT ROWID;

CREATE TABLE tasks (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position)
) WITHOUT ROWID;

CREATE TABLE attempts (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position, number)
) WITHOUT ROWID;

CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    finished REAL,
    data BLOB NOT NULL
);
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX allocations_unfinished ON allocations (id) WHERE finished IS NULL;

CREATE TABLE history (
    job INTEGER NOT NULL,
    step INTEGER,
    position INTEGER,
    time REAL NOT NULL,
    event TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX history_by_subject ON history (job, step, position);

CREATE TABLE machines (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE runners (
    machine TEXT PRIMARY KEY,
    spool TEXT NOT NULL,
    journal_offset INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE hooks_due (job INTEGER PRIMARY KEY);
