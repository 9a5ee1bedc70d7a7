-- name: set_counters
UPDATE counters SET job = ?, allocation = ?, pilot = ?;

-- name: put_spec
INSERT OR REPLACE INTO specs VALUES (?, ?);

-- name: put_job
-- Setting an indexed column rewrites a page of its index even to the same value, so `mark_job` does that.
INSERT INTO jobs (id, owner, name, token, state, data) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET state = excluded.state, data = excluded.data;

-- name: mark_job
UPDATE jobs SET finished = ?2, blocked_by = ?3, log_bytes = NULL
WHERE id = ?1 AND (finished IS NOT ?2 OR blocked_by IS NOT ?3);

-- name: put_step
INSERT INTO steps VALUES (?, ?, ?, ?)
ON CONFLICT (job, step) DO UPDATE SET name = excluded.name, data = excluded.data;

-- name: put_chunk
INSERT INTO chunks VALUES (?, ?, ?, ?)
ON CONFLICT (job, step, chunk) DO UPDATE SET data = excluded.data;

-- name: put_task
INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?);

-- name: count_failure
-- It comes before put_attempt, so that an ending which is stored twice counts once.
INSERT INTO failures SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8
WHERE NOT EXISTS (
    SELECT 1 FROM attempts WHERE job = ?1 AND step = ?2 AND position = ?7 AND number = ?8
        AND json_extract(CAST(data AS TEXT), '$.outcome') IS NOT NULL
)
ON CONFLICT (job, step, outcome, code)
DO UPDATE SET attempts = attempts + 1, time = ?6, position = ?7, number = ?8;

-- name: put_attempt
INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?);

-- name: put_allocation
INSERT INTO allocations VALUES (?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET finished = excluded.finished, data = excluded.data;

-- name: drop_allocation
DELETE FROM allocations WHERE id = ?;

-- name: put_machine
INSERT OR REPLACE INTO machines VALUES (?, ?);

-- name: drop_machine
DELETE FROM machines WHERE name = ?;

-- name: add_allocation_link
INSERT OR IGNORE INTO allocation_links VALUES (?, ?, ?);

-- name: put_version
INSERT OR REPLACE INTO versions VALUES (?, ?, ?);

-- name: put_consumer
INSERT OR REPLACE INTO consumers VALUES (?, ?);

-- name: add_share_sample
INSERT OR REPLACE INTO share_samples VALUES (?, ?, ?, ?);

-- name: drop_share_samples_before
DELETE FROM share_samples WHERE time < ?;

-- name: put_mailbox
INSERT OR REPLACE INTO mailboxes VALUES (?, ?, ?);

-- name: drop_mailbox
DELETE FROM mailboxes WHERE name = ?;

-- name: put_token
INSERT OR REPLACE INTO tokens VALUES (?, ?);

-- name: drop_token
DELETE FROM tokens WHERE id = ?;

-- name: add_history
INSERT INTO history VALUES (?, ?, ?, ?, ?, ?);

-- name: put_runner
INSERT OR REPLACE INTO runners VALUES (?, ?, ?);

-- name: drop_runner
DELETE FROM runners WHERE machine = ?;

-- name: add_hook_due
INSERT OR IGNORE INTO hooks_due VALUES (?);

-- name: drop_hook_due
DELETE FROM hooks_due WHERE job = ?;

-- name: drop_job
-- All that a look-up could find it by. The rest may be a million rows, and goes in slices.
INSERT OR IGNORE INTO remains VALUES (?);
DELETE FROM jobs WHERE id = ?;
DELETE FROM failures WHERE job = ?;
DELETE FROM hooks_due WHERE job = ?;
DELETE FROM expired_logs WHERE job = ?;

-- name: sweep_job
-- Each of these deletes at most ?2 rows.
DELETE FROM specs WHERE job = ?1 AND ?2;
DELETE FROM steps WHERE (job, step) IN (SELECT job, step FROM steps WHERE job = ?1 LIMIT ?2);
DELETE FROM chunks
WHERE (job, step, chunk) IN (SELECT job, step, chunk FROM chunks WHERE job = ?1 LIMIT ?2);
DELETE FROM tasks
WHERE (job, step, position) IN (SELECT job, step, position FROM tasks WHERE job = ?1 LIMIT ?2);
DELETE FROM attempts WHERE (job, step, position, number)
    IN (SELECT job, step, position, number FROM attempts WHERE job = ?1 LIMIT ?2);
DELETE FROM allocation_links
WHERE allocation IN (SELECT id FROM allocations WHERE job = ?1 ORDER BY id LIMIT ?2);
DELETE FROM allocations WHERE id IN (SELECT id FROM allocations WHERE job = ?1 ORDER BY id LIMIT ?2);
DELETE FROM versions
WHERE (job, version) IN (SELECT job, version FROM versions WHERE job = ?1 LIMIT ?2);
DELETE FROM history WHERE rowid IN (SELECT rowid FROM history WHERE job = ?1 LIMIT ?2);

-- name: drop_remains
DELETE FROM remains WHERE job = ?;

-- name: note_expired_job
-- The new row replaces the runs that it joins.
INSERT OR REPLACE INTO expired_jobs VALUES (
    coalesce((SELECT first FROM expired_jobs WHERE last = ?1 - 1 AND setting = ?2), ?1),
    coalesce((SELECT last FROM expired_jobs WHERE first = ?1 + 1 AND setting = ?2), ?1),
    ?2
);

-- name: note_expired_logs
INSERT OR REPLACE INTO expired_logs VALUES (?, ?, ?);

-- name: set_log_bytes
UPDATE jobs SET log_bytes = ?2 WHERE id = ?1;

-- name: remains
SELECT job FROM remains ORDER BY job LIMIT ?;

-- name: finished_jobs_by_age
SELECT id, finished, log_bytes FROM jobs WHERE finished IS NOT NULL ORDER BY finished;

-- name: logged_jobs_by_age
SELECT id, finished, log_bytes FROM jobs INDEXED BY jobs_with_logs
WHERE finished IS NOT NULL AND log_bytes IS NOT 0 AND log_bytes IS NOT NULL ORDER BY finished;

-- name: unweighed_jobs
SELECT id, finished FROM jobs INDEXED BY jobs_with_logs
WHERE finished >= ? AND log_bytes IS NOT 0 AND log_bytes IS NULL ORDER BY finished LIMIT ?;

-- name: log_bytes
SELECT coalesce(sum(log_bytes), 0) FROM jobs INDEXED BY jobs_with_logs
WHERE finished IS NOT NULL AND log_bytes IS NOT 0;

-- name: page_usage
SELECT page_size, page_count, freelist_count, auto_vacuum
FROM pragma_page_size, pragma_page_count, pragma_freelist_count, pragma_auto_vacuum;

-- name: return_page
PRAGMA incremental_vacuum(1);

-- name: checkpoint
PRAGMA wal_checkpoint(PASSIVE);

-- name: job_expiry
SELECT setting FROM (SELECT * FROM expired_jobs WHERE first <= ?1 ORDER BY first DESC LIMIT 1)
WHERE last >= ?1;

-- name: log_expiry
SELECT time, setting FROM expired_logs WHERE job = ?;

-- name: counters
SELECT job, allocation, pilot FROM counters;

-- name: job
SELECT data FROM jobs WHERE id = ?;

-- name: job_by_token
SELECT data FROM jobs WHERE owner = ? AND token = ?;

-- name: unfinished_jobs
SELECT data FROM jobs WHERE finished IS NULL ORDER BY id;

-- name: latest_finished_jobs
SELECT data FROM jobs
WHERE finished IS NOT NULL AND instr(?1, state)
    AND (?2 IS NULL OR ?2 = json_extract(CAST(data AS TEXT), '$.namespace'))
ORDER BY id DESC LIMIT ?3;

-- name: page_of_jobs
SELECT data FROM jobs WHERE id > ? AND id <= ? AND instr(?, state) ORDER BY id LIMIT ?;

-- name: matching_jobs
-- Each of the words must be the job's id, or be part of its name, owner or namespace.
SELECT data FROM jobs
WHERE id < :before AND instr(:states, state) AND (:owner IS NULL OR :owner = owner)
    AND (:namespace IS NULL OR :namespace = json_extract(CAST(data AS TEXT), '$.namespace'))
    AND NOT EXISTS (
        SELECT 1 FROM json_each(:words) AS word
        WHERE word.value != CAST(jobs.id AS TEXT) AND NOT instr(
            lower(name || ' ' || owner || ' ' || json_extract(CAST(data AS TEXT), '$.namespace')),
            lower(word.value)
        )
    )
ORDER BY id DESC LIMIT :limit;

-- name: latest_jobs_of
SELECT data FROM jobs WHERE +owner = ? ORDER BY id DESC LIMIT ?;

-- name: jobs_named
SELECT data FROM jobs WHERE owner = ? AND name = ? ORDER BY id;

-- name: jobs_blocked_by
SELECT data FROM jobs WHERE blocked_by = ? ORDER BY id;

-- name: spec
SELECT data FROM specs WHERE job = ?;

-- name: steps
SELECT data FROM steps WHERE job = ? ORDER BY step;

-- name: steps_of_latest_namesakes
SELECT data FROM steps
WHERE job IN (SELECT id FROM jobs WHERE owner = ? AND name = ? ORDER BY id DESC LIMIT ?);

-- name: chunks
SELECT data FROM chunks WHERE job = ? ORDER BY step, chunk;

-- name: tasks
SELECT data FROM tasks WHERE job = ?;

-- name: task
SELECT data FROM tasks WHERE job = ? AND step = ? AND position = ?;

-- name: attempts
SELECT data FROM attempts
WHERE job = ? AND step = ? AND position >= ? AND position < ?
ORDER BY position, number;

-- name: failures_of
SELECT * FROM failures WHERE job = ? ORDER BY attempts DESC, time DESC LIMIT ?;

-- name: latest_failures
SELECT * FROM failures WHERE time >= ? ORDER BY time DESC LIMIT ?;

-- name: allocation
SELECT data FROM allocations WHERE id = ?;

-- name: allocations
SELECT data FROM allocations WHERE job = ? ORDER BY id;

-- name: latest_allocations
SELECT data FROM allocations WHERE job = ? AND id < ? ORDER BY id DESC LIMIT ?;

-- name: unfinished_allocations
SELECT data FROM allocations WHERE finished IS NULL ORDER BY id;

-- name: history
-- What was said of a job, of a step or all steps, and of a task or none.
SELECT job, step, position, time, event, message FROM (
    SELECT rowid AS entry, * FROM history WHERE job = :job AND step IS NULL
    UNION ALL
    SELECT rowid, * FROM history
    WHERE job = :job AND step BETWEEN :first_step AND :last_step AND position IS NULL
    UNION ALL
    SELECT rowid, * FROM history WHERE job = :job AND step = :first_step AND position = :position
    ORDER BY entry DESC LIMIT :limit
) ORDER BY entry;

-- name: machines
SELECT data FROM machines;

-- name: runners
SELECT machine, spool, journal_offset FROM runners;

-- name: hooks_due
SELECT job FROM hooks_due ORDER BY job;

-- name: identity
SELECT id FROM identity;

-- name: later_allocation
-- The join leaves out one that was dropped unused.
SELECT min(later) FROM allocation_links JOIN allocations ON id = later
WHERE allocation = ? AND kind = ?;

-- name: versions
SELECT data FROM versions WHERE job = ? ORDER BY version;

-- name: consumers
SELECT data FROM consumers;

-- name: share_samples
SELECT time, consumer, deserved, used FROM share_samples WHERE time >= ? ORDER BY time;

-- name: mean_share_samples
SELECT min(time), consumer, avg(deserved), avg(used) FROM share_samples WHERE time >= ?1
GROUP BY CAST(time / ?2 AS INTEGER), consumer ORDER BY 1;

-- name: mailboxes
SELECT data FROM mailboxes WHERE provider = ?;

-- name: providers_with_mailboxes
SELECT DISTINCT provider FROM mailboxes;

-- name: tokens
SELECT data FROM tokens;
