-- How much a finished job's logs hold. It is null until they have been weighed.
ALTER TABLE jobs ADD COLUMN log_bytes INTEGER;
CREATE INDEX jobs_by_end ON jobs (finished) WHERE finished IS NOT NULL;
CREATE INDEX jobs_with_logs ON jobs (finished, log_bytes)
WHERE finished IS NOT NULL AND log_bytes IS NOT 0;

-- `setting` is the key of `[retention]` that did it. Jobs are held as runs of ids, to stay few.
CREATE TABLE expired_jobs (
    first INTEGER PRIMARY KEY,
    last INTEGER NOT NULL UNIQUE,
    setting TEXT NOT NULL
);
CREATE TABLE expired_logs (job INTEGER PRIMARY KEY, time REAL NOT NULL, setting TEXT NOT NULL);

-- Jobs that have left `jobs`, and whose logs and other rows are still being removed.
CREATE TABLE remains (job INTEGER PRIMARY KEY);
