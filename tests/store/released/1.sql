-- A home's database in format 1: a failed job, a held and edited one, and one that waits for that.
PRAGMA application_id = 1919906913;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    finished REAL,
    data BLOB NOT NULL
);
INSERT INTO "allocations" VALUES(1,1,1.79821025355785179137e+09,CAST('{"id":1,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":0,"attempt":1,"started":1798210253.5445182,"outcome":"succeeded"}],"shape":1,"slot":1,"created":1798210253.5389898,"finished":1798210253.5578518}' AS BLOB));
INSERT INTO "allocations" VALUES(2,1,1.79821025355596852308e+09,CAST('{"id":2,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":1,"attempt":1,"started":1798210253.5466514,"outcome":"exit"}],"shape":1,"slot":2,"created":1798210253.5389898,"finished":1798210253.5559685}' AS BLOB));
INSERT INTO "allocations" VALUES(3,1,1.79821025357774305348e+09,CAST('{"id":3,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":1,"attempt":2,"started":1798210253.573997,"outcome":"exit"}],"shape":3,"slot":1,"created":1798210253.5708997,"finished":1798210253.577743}' AS BLOB));
INSERT INTO "allocations" VALUES(4,1,1.79821025357903838161e+09,CAST('{"id":4,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":2,"attempt":1,"started":1798210253.5740695,"outcome":"succeeded"}],"shape":3,"slot":2,"created":1798210253.5708997,"finished":1798210253.5790384}' AS BLOB));
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position, number)
) WITHOUT ROWID;
INSERT INTO "attempts" VALUES(1,0,0,1,CAST('{"job":1,"step":0,"position":0,"number":1,"allocation":1,"machine":"local","started":1798210253.5445182,"finished":1798210253.5577314,"outcome":"succeeded","exit_code":0,"cpu_s":0.002}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,1,1,CAST('{"job":1,"step":0,"position":1,"number":1,"allocation":2,"machine":"local","started":1798210253.5466514,"finished":1798210253.5558186,"outcome":"exit","exit_code":1,"cpu_s":0.0018,"message":"It exited with code 1."}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,1,2,CAST('{"job":1,"step":0,"position":1,"number":2,"allocation":3,"machine":"local","started":1798210253.573997,"finished":1798210253.577677,"outcome":"exit","exit_code":1,"cpu_s":0.0018,"message":"It exited with code 1."}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,2,1,CAST('{"job":1,"step":0,"position":2,"number":1,"allocation":4,"machine":"local","started":1798210253.5740695,"finished":1798210253.5789824,"outcome":"succeeded","exit_code":0,"cpu_s":0.002}' AS BLOB));
CREATE TABLE chunks (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    chunk INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, chunk)
) WITHOUT ROWID;
INSERT INTO "chunks" VALUES(1,0,0,CAST('{"job":1,"step":0,"chunk":0,"phases":{"succeeded":[[0,1],[2,3]],"failed":[[1,2]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(1,1,0,CAST('{"job":1,"step":1,"chunk":0,"phases":{"blocked":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(2,0,0,CAST('{"job":2,"step":0,"chunk":0,"phases":{"held":[[0,5]]},"profiles":{"1":[[0,5]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(3,0,0,CAST('{"job":3,"step":0,"chunk":0,"phases":{"waiting":[[0,1]]}}' AS BLOB));
CREATE TABLE counters (job INTEGER NOT NULL, allocation INTEGER NOT NULL);
INSERT INTO "counters" VALUES(3,4);
CREATE TABLE history (
    job INTEGER NOT NULL,
    step INTEGER,
    position INTEGER,
    time REAL NOT NULL,
    event TEXT NOT NULL,
    message TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,NULL,NULL,1.79821025353898978228e+09,'submitted','4 tasks, by ana');
INSERT INTO "history" VALUES(1,0,1,1.79821025357089972493e+09,'requeued','retry 1 of 1');
INSERT INTO "history" VALUES(1,0,1,1.79821025357804179195e+09,'failed','it has used its 1 retry');
INSERT INTO "history" VALUES(1,NULL,NULL,1.79821025358011698722e+09,'failed','');
INSERT INTO "history" VALUES(2,NULL,NULL,1.79821025380524253845e+09,'submitted','5 tasks, by ana');
INSERT INTO "history" VALUES(2,0,NULL,1.79821025398369812968e+09,'edited','5 tasks; priority 0 -> 3');
INSERT INTO "history" VALUES(3,NULL,NULL,1.79821025418910360334e+09,'submitted','1 task, by ana');
CREATE TABLE hooks_due (job INTEGER PRIMARY KEY);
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
INSERT INTO "jobs" VALUES(1,'ana','sweep','bebecec314b34d0da40ae9d7d93f6408','failed',1.79821025358011698722e+09,NULL,CAST('{"id":1,"name":"sweep","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"bebecec314b34d0da40ae9d7d93f6408","submitted":1798210253.5389898,"started":1798210253.5445182,"finished":1798210253.580117,"state":"failed","counts":{"succeeded":2,"failed":1,"skipped":1},"fails":1}' AS BLOB));
INSERT INTO "jobs" VALUES(2,'ana','echo','181cdd6523033273d66b7bb11d259f27','held',NULL,NULL,CAST('{"id":2,"name":"echo","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"181cdd6523033273d66b7bb11d259f27","submitted":1798210253.8052425,"version":1,"state":"held","counts":{"held":5},"priority":3}' AS BLOB));
INSERT INTO "jobs" VALUES(3,'ana','true','58ce377b2f8330b15248832ae69aa503','queued',NULL,NULL,CAST('{"id":3,"name":"true","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"58ce377b2f8330b15248832ae69aa503","submitted":1798210254.1891036,"counts":{"waiting":1},"awaiting":[2]}' AS BLOB));
CREATE TABLE machines (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "machines" VALUES('local',CAST('{"name":"local","detected":{"cpus":2,"mem_mib":24102,"disk_mib":78494,"attributes":{"Machine":"bench","OpSys":"LINUX"}}}' AS BLOB));
CREATE TABLE runners (
    machine TEXT PRIMARY KEY,
    spool TEXT NOT NULL,
    journal_offset INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "runners" VALUES('local','2a5d4d404efa1706',1063);
CREATE TABLE specs (job INTEGER PRIMARY KEY, data BLOB NOT NULL);
INSERT INTO "specs" VALUES(1,CAST('{"name":"sweep","dir":"/home/ana/lab","steps":[{"name":"square","argv":["bash","-eu","-o","pipefail","-c","test \"$$n\" != 2 -o -e mended; echo $$((n * n))"],"each":["n"],"request":{},"retries":{"attempts":1},"environment":0},{"name":"sum","argv":["bash","-eu","-o","pipefail","-c","echo done"],"after":[{"step":"square"}],"request":{},"environment":0}],"tables":[{"names":["n"],"columns":[["1","2","3"]]}],"environments":[{"HOME":"/home/ana"}],"submit_host":"bench","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(2,CAST('{"name":"echo","dir":"/home/ana/lab","steps":[{"name":"echo","argv":["echo","later"],"each":["index"],"indexed":true,"request":{"mem_mib":100},"environment":0}],"tables":[{"names":["index"],"numbers":[[1,5,1]]}],"environments":[{"HOME":"/home/ana"}],"held":true,"submit_host":"bench","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(3,CAST('{"name":"true","dir":"/home/ana/lab","steps":[{"name":"true","argv":["true"],"request":{},"environment":0}],"environments":[{"HOME":"/home/ana"}],"after":[{"job":"2"}],"submit_host":"bench","umask":18}' AS BLOB));
CREATE TABLE steps (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step)
) WITHOUT ROWID;
INSERT INTO "steps" VALUES(1,0,'square',CAST('{"job":1,"step":0,"name":"square","profiles":[{"request":{},"retries":{"attempts":1}}],"usage":{"runs":2,"total_s":0.01812601089477539,"longest_s":0.013213157653808594}}' AS BLOB));
INSERT INTO "steps" VALUES(1,1,'sum',CAST('{"job":1,"step":1,"name":"sum","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(2,0,'echo',CAST('{"job":2,"step":0,"name":"echo","profiles":[{"request":{"mem_mib":100}},{"request":{"mem_mib":100},"priority":3}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(3,0,'true',CAST('{"job":3,"step":0,"name":"true","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
CREATE TABLE tasks (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position)
) WITHOUT ROWID;
INSERT INTO "tasks" VALUES(1,0,1,CAST('{"job":1,"step":0,"position":1,"attempts":2,"failures":[1798210253.5558186]}' AS BLOB));
CREATE UNIQUE INDEX jobs_by_token ON jobs (owner, token);
CREATE INDEX jobs_by_name ON jobs (owner, name);
CREATE INDEX jobs_unfinished ON jobs (id) WHERE finished IS NULL;
CREATE INDEX jobs_blocked ON jobs (blocked_by) WHERE blocked_by IS NOT NULL;
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX allocations_unfinished ON allocations (id) WHERE finished IS NULL;
CREATE INDEX history_by_subject ON history (job, step, position);
COMMIT;
