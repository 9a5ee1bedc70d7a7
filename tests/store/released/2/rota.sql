PRAGMA application_id = 1919906913;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE allocation_links (
    allocation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    later INTEGER NOT NULL,
    PRIMARY KEY (allocation, kind, later)
) WITHOUT ROWID;
INSERT INTO "allocation_links" VALUES(2,'next',4);
CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    finished REAL,
    data BLOB NOT NULL
);
INSERT INTO "allocations" VALUES(1,1,1.79822603345286417004e+09,CAST('{"id":1,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":0,"attempt":1,"started":1798226033.3154902,"outcome":"succeeded"}],"shape":1,"slot":1,"created":1798226033.2859943,"finished":1798226033.4528642}' AS BLOB));
INSERT INTO "allocations" VALUES(2,1,1.79822603347143125532e+09,CAST('{"id":2,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":1,"attempt":1,"started":1798226033.3483994,"outcome":"exit"}],"shape":1,"slot":2,"created":1798226033.2859943,"finished":1798226033.4714313}' AS BLOB));
INSERT INTO "allocations" VALUES(3,1,1.79822603349538517004e+09,CAST('{"id":3,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":2,"attempt":1,"started":1798226033.4715185,"outcome":"succeeded"}],"shape":1,"slot":1,"created":1798226033.4534838,"finished":1798226033.4953852}' AS BLOB));
INSERT INTO "allocations" VALUES(4,1,1.79822603356496596343e+09,CAST('{"id":4,"job":1,"machine":"local","request":{},"members":[{"step":0,"position":1,"attempt":2,"started":1798226033.495431,"outcome":"exit"}],"shape":1,"slot":2,"created":1798226033.4721544,"finished":1798226033.564966,"previous":2,"reschedules":[{"time":1798226033.4721544,"allocation":2,"machine":"local","reason":"exit: retry 1 of 1"}]}' AS BLOB));
INSERT INTO "allocations" VALUES(5,4,1.79822603832867932314e+09,CAST('{"id":5,"job":4,"machine":"local","request":{},"members":[{"step":0,"position":0,"attempt":1,"started":1798226038.2663288,"outcome":"succeeded"}],"shape":5,"slot":1,"created":1798226038.2471528,"finished":1798226038.3286793}' AS BLOB));
INSERT INTO "allocations" VALUES(6,4,1.79822603834181642535e+09,CAST('{"id":6,"job":4,"machine":"local","request":{},"members":[{"step":1,"position":0,"attempt":1,"started":1798226038.333249,"outcome":"succeeded"}],"shape":6,"slot":1,"created":1798226038.3297353,"finished":1798226038.3418164}' AS BLOB));
INSERT INTO "allocations" VALUES(7,5,NULL,CAST('{"id":7,"job":5,"machine":"local","request":{},"members":[{"step":0,"position":0,"attempt":1}],"shape":7,"slot":1,"created":1798226039.4838438}' AS BLOB));
INSERT INTO "allocations" VALUES(8,5,NULL,CAST('{"id":8,"job":5,"machine":"local","request":{},"members":[{"step":0,"position":1,"attempt":1}],"shape":7,"slot":2,"created":1798226039.4838438}' AS BLOB));
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position, number)
) WITHOUT ROWID;
INSERT INTO "attempts" VALUES(1,0,0,1,CAST('{"job":1,"step":0,"position":0,"number":1,"allocation":1,"machine":"local","started":1798226033.3154902,"finished":1798226033.4526718,"outcome":"succeeded","exit_code":0,"cpu_s":0.0038}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,1,1,CAST('{"job":1,"step":0,"position":1,"number":1,"allocation":2,"machine":"local","started":1798226033.3483994,"finished":1798226033.4710858,"outcome":"exit","exit_code":1,"cpu_s":0.0027,"message":"It exited with code 1."}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,1,2,CAST('{"job":1,"step":0,"position":1,"number":2,"allocation":4,"machine":"local","started":1798226033.495431,"finished":1798226033.5648441,"outcome":"exit","exit_code":1,"cpu_s":0.0024,"message":"It exited with code 1."}' AS BLOB));
INSERT INTO "attempts" VALUES(1,0,2,1,CAST('{"job":1,"step":0,"position":2,"number":1,"allocation":3,"machine":"local","started":1798226033.4715185,"finished":1798226033.4952412,"outcome":"succeeded","exit_code":0,"cpu_s":0.0025}' AS BLOB));
INSERT INTO "attempts" VALUES(4,0,0,1,CAST('{"job":4,"step":0,"position":0,"number":1,"allocation":5,"machine":"local","started":1798226038.2663288,"finished":1798226038.3285737,"outcome":"succeeded","exit_code":0,"cpu_s":0.0014}' AS BLOB));
INSERT INTO "attempts" VALUES(4,1,0,1,CAST('{"job":4,"step":1,"position":0,"number":1,"allocation":6,"machine":"local","started":1798226038.333249,"finished":1798226038.341731,"outcome":"succeeded","exit_code":0,"cpu_s":0.0015}' AS BLOB));
INSERT INTO "attempts" VALUES(5,0,0,1,CAST('{"job":5,"step":0,"position":0,"number":1,"allocation":7,"machine":"local","started":1798226039.494506}' AS BLOB));
INSERT INTO "attempts" VALUES(5,0,1,1,CAST('{"job":5,"step":0,"position":1,"number":1,"allocation":8,"machine":"local","started":1798226039.4945655}' AS BLOB));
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
INSERT INTO "chunks" VALUES(4,0,0,CAST('{"job":4,"step":0,"chunk":0,"phases":{"succeeded":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(4,1,0,CAST('{"job":4,"step":1,"chunk":0,"phases":{"succeeded":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(4,2,0,CAST('{"job":4,"step":2,"chunk":0,"phases":{"held":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(4,3,0,CAST('{"job":4,"step":3,"chunk":0,"phases":{"held":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(4,4,0,CAST('{"job":4,"step":4,"chunk":0,"phases":{"held":[[0,1]]}}' AS BLOB));
INSERT INTO "chunks" VALUES(5,0,0,CAST('{"job":5,"step":0,"chunk":0,"phases":{"running":[[0,2]]}}' AS BLOB));
CREATE TABLE consumers (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "consumers" VALUES('ana',CAST('{"name":"ana","time":1798226039.4838438,"past":1.1645015633973308e-6,"recent_s":0.03751563661306499,"run_s":0.038192518055438995}' AS BLOB));
CREATE TABLE counters (job INTEGER NOT NULL, allocation INTEGER NOT NULL, pilot INTEGER NOT NULL DEFAULT 0);
INSERT INTO "counters" VALUES(5,8,0);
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
INSERT INTO "failures" VALUES(1,0,'exit',1,2,1.7982260335648441315e+09,1,2);
CREATE TABLE history (
    job INTEGER NOT NULL,
    step INTEGER,
    position INTEGER,
    time REAL NOT NULL,
    event TEXT NOT NULL,
    message TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,NULL,NULL,1.79822603328599429127e+09,'submitted','4 tasks, by ana');
INSERT INTO "history" VALUES(1,0,1,1.79822603347215437892e+09,'requeued','retry 1 of 1');
INSERT INTO "history" VALUES(1,0,1,1.79822603356559872623e+09,'failed','it has used its 1 retry');
INSERT INTO "history" VALUES(1,NULL,NULL,1.79822603356559872623e+09,'failed','');
INSERT INTO "history" VALUES(2,NULL,NULL,1.79822603495055627822e+09,'submitted','5 tasks, by ana');
INSERT INTO "history" VALUES(2,0,NULL,1.79822603539987421034e+09,'edited','5 tasks; mem none -> 200M');
INSERT INTO "history" VALUES(3,NULL,NULL,1.79822603613925147058e+09,'submitted','1 task, by ana');
INSERT INTO "history" VALUES(4,NULL,NULL,1.79822603735162281986e+09,'submitted','5 tasks, by ana');
INSERT INTO "history" VALUES(4,NULL,NULL,1.79822603824715280531e+09,'released','2 tasks');
INSERT INTO "history" VALUES(5,NULL,NULL,1.7982260394838438034e+09,'submitted','2 tasks, by ana');
CREATE TABLE hooks_due (job INTEGER PRIMARY KEY);
CREATE TABLE identity (id TEXT NOT NULL);
INSERT INTO "identity" VALUES('f577cca89a');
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
INSERT INTO "jobs" VALUES(1,'ana','squares','e0cf2cec3321c57ebecdc5138272f9a2','failed',1.79822603356559872623e+09,NULL,CAST('{"id":1,"name":"squares","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"e0cf2cec3321c57ebecdc5138272f9a2","submitted":1798226033.2859943,"started":1798226033.3154902,"finished":1798226033.5655987,"state":"failed","counts":{"succeeded":2,"failed":1,"skipped":1},"fails":1}' AS BLOB));
INSERT INTO "jobs" VALUES(2,'ana','true','f29888388affd28cdb5527f5d06d2e40','held',NULL,NULL,CAST('{"id":2,"name":"true","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"f29888388affd28cdb5527f5d06d2e40","submitted":1798226034.9505563,"version":1,"state":"held","counts":{"held":5}}' AS BLOB));
INSERT INTO "jobs" VALUES(3,'ana','true','87d86a1163440144a75ffc91fa014aa1','queued',NULL,NULL,CAST('{"id":3,"name":"true","owner":"ana","namespace":"teaching","dir":"/home/ana/lab","token":"87d86a1163440144a75ffc91fa014aa1","submitted":1798226036.1392515,"counts":{"waiting":1},"awaiting":[2]}' AS BLOB));
INSERT INTO "jobs" VALUES(4,'ana','wide','65861231440218fe538a7f1ce4956457','held',NULL,NULL,CAST('{"id":4,"name":"wide","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"65861231440218fe538a7f1ce4956457","submitted":1798226037.3516228,"started":1798226038.2663288,"state":"held","counts":{"held":3,"succeeded":2}}' AS BLOB));
INSERT INTO "jobs" VALUES(5,'ana','wrap','52d15b17aa158b3731c9f2e0017ff4e0','running',NULL,NULL,CAST('{"id":5,"name":"wrap","owner":"ana","namespace":"default","dir":"/home/ana/lab","token":"52d15b17aa158b3731c9f2e0017ff4e0","submitted":1798226039.4838438,"started":1798226039.494506,"state":"running","counts":{"running":2}}' AS BLOB));
CREATE TABLE machines (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "machines" VALUES('local',CAST('{"name":"local","detected":{"cpus":8,"mem_mib":16384,"attributes":{"OpSys":"LINUX"}}}' AS BLOB));
CREATE TABLE mailboxes (
    name TEXT PRIMARY KEY,
    provider TEXT NOT NULL,
    data BLOB NOT NULL
) WITHOUT ROWID;
CREATE TABLE runners (
    machine TEXT PRIMARY KEY,
    spool TEXT NOT NULL,
    journal_offset INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "runners" VALUES('local','d716f10659335c9d',1709);
CREATE TABLE share_samples (
    time REAL NOT NULL,
    consumer TEXT NOT NULL,
    deserved REAL NOT NULL,
    used REAL NOT NULL,
    PRIMARY KEY (time, consumer)
) WITHOUT ROWID;
INSERT INTO "share_samples" VALUES(1.79822604018334841723e+09,'ana',1.0,1.0);
CREATE TABLE specs (job INTEGER PRIMARY KEY, data BLOB NOT NULL);
INSERT INTO "specs" VALUES(1,CAST('{"name":"squares","dir":"/home/ana/lab","steps":[{"name":"square","argv":["bash","-eu","-o","pipefail","-c","[ \"$$n\" != 2 ] || [ -e mended ]; echo $$((n * n))"],"each":["n"],"request":{},"retries":{"attempts":1},"environment":0},{"name":"total","argv":["echo","done"],"after":[{"step":"square"}],"request":{},"environment":0}],"tables":[{"names":["n"],"columns":[["1","2","3"]]}],"environments":[{"HOME":"/home/ana"}],"submit_host":"lab","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(2,CAST('{"name":"true","dir":"/home/ana/lab","steps":[{"name":"true","argv":["true"],"each":["index"],"indexed":true,"request":{},"environment":0}],"tables":[{"names":["index"],"numbers":[[1,5,1]]}],"environments":[{"HOME":"/home/ana"}],"held":true,"submit_host":"lab","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(3,CAST('{"name":"true","dir":"/home/ana/lab","steps":[{"name":"true","argv":["true"],"request":{},"environment":0}],"environments":[{"HOME":"/home/ana"}],"namespace":"teaching","after":[{"job":"2"}],"submit_host":"lab","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(4,CAST('{"name":"wide","dir":"/home/ana/lab","steps":[{"name":"s0","argv":["echo","s0"],"request":{},"environment":0},{"name":"s1","argv":["echo","s1"],"after":[{"step":"s0"}],"request":{},"environment":0},{"name":"s2","argv":["echo","s2"],"after":[{"step":"s1"}],"request":{},"environment":0},{"name":"s3","argv":["echo","s3"],"after":[{"step":"s1"}],"request":{},"environment":0},{"name":"s4","argv":["echo","s4"],"after":[{"step":"s2"}],"request":{},"environment":0}],"environments":[{"HOME":"/home/ana"}],"held":true,"submit_host":"lab","umask":18}' AS BLOB));
INSERT INTO "specs" VALUES(5,CAST('{"name":"wrap","dir":"/home/ana/lab","steps":[{"name":"wrap","argv":["bash","-c","until [ -e go ]; do sleep 0.05; done; echo \"late $$ROTA_INDEX\"; exit \"$$ROTA_INDEX\""],"each":["index"],"indexed":true,"request":{},"environment":0}],"tables":[{"names":["index"],"numbers":[[0,1,1]]}],"environments":[{"HOME":"/home/ana"}],"submit_host":"lab","umask":18}' AS BLOB));
CREATE TABLE steps (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step)
) WITHOUT ROWID;
INSERT INTO "steps" VALUES(1,0,'square',CAST('{"job":1,"step":0,"name":"square","profiles":[{"request":{},"retries":{"attempts":1}}],"usage":{"runs":2,"total_s":0.1609041690826416,"longest_s":0.13718152046203613}}' AS BLOB));
INSERT INTO "steps" VALUES(1,1,'total',CAST('{"job":1,"step":1,"name":"total","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(2,0,'true',CAST('{"job":2,"step":0,"name":"true","profiles":[{"request":{}},{"request":{"mem_mib":200}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(3,0,'true',CAST('{"job":3,"step":0,"name":"true","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(4,0,'s0',CAST('{"job":4,"step":0,"name":"s0","profiles":[{"request":{}}],"usage":{"runs":1,"total_s":0.06224489212036133,"longest_s":0.06224489212036133}}' AS BLOB));
INSERT INTO "steps" VALUES(4,1,'s1',CAST('{"job":4,"step":1,"name":"s1","profiles":[{"request":{}}],"usage":{"runs":1,"total_s":0.008481979370117188,"longest_s":0.008481979370117188}}' AS BLOB));
INSERT INTO "steps" VALUES(4,2,'s2',CAST('{"job":4,"step":2,"name":"s2","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(4,3,'s3',CAST('{"job":4,"step":3,"name":"s3","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(4,4,'s4',CAST('{"job":4,"step":4,"name":"s4","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
INSERT INTO "steps" VALUES(5,0,'wrap',CAST('{"job":5,"step":0,"name":"wrap","profiles":[{"request":{}}],"usage":{}}' AS BLOB));
CREATE TABLE tasks (
    job INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, step, position)
) WITHOUT ROWID;
INSERT INTO "tasks" VALUES(1,0,1,CAST('{"job":1,"step":0,"position":1,"attempts":2,"failures":[1798226033.4710858],"allocation":4,"reschedules":[{"time":1798226033.4721544,"allocation":2,"machine":"local","reason":"exit: retry 1 of 1"}]}' AS BLOB));
CREATE TABLE tokens (id TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "tokens" VALUES('ae7941cc8025',CAST('{"id":"ae7941cc8025","digest":"659c408b504d8a17ee8dfbfb22aa4b2a7a99bb93db1144199d27af5669f817bf","name":"bench","kind":"runner","created":1798226038.9923038}' AS BLOB));
CREATE TABLE versions (
    job INTEGER NOT NULL,
    version INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, version)
) WITHOUT ROWID;
INSERT INTO "versions" VALUES(2,1,CAST('{"job":2,"version":1,"time":1798226035.3998742,"differences":[{"subject":"2/true","tasks":5,"field":"mem","old":"none","new":"200M"}]}' AS BLOB));
CREATE UNIQUE INDEX jobs_by_token ON jobs (owner, token);
CREATE INDEX jobs_by_name ON jobs (owner, name);
CREATE INDEX jobs_unfinished ON jobs (id) WHERE finished IS NULL;
CREATE INDEX jobs_blocked ON jobs (blocked_by) WHERE blocked_by IS NOT NULL;
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX allocations_unfinished ON allocations (id) WHERE finished IS NULL;
CREATE INDEX history_by_subject ON history (job, step, position);
CREATE INDEX failures_by_time ON failures (time);
COMMIT;
