BEGIN TRANSACTION;
CREATE TABLE sayso_calls (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	run TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	parent TEXT, 
	path TEXT NOT NULL, 
	round INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	epoch INTEGER, 
	pause TEXT, 
	digest TEXT NOT NULL, 
	proposed_digest TEXT NOT NULL, 
	given TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	started_at BIGINT, 
	ended_at BIGINT, 
	name TEXT NOT NULL, 
	args TEXT NOT NULL, 
	proposed TEXT NOT NULL, 
	said TEXT NOT NULL, 
	message TEXT, 
	result TEXT, 
	late TEXT, 
	artifact BLOB, 
	PRIMARY KEY (seq)
);
INSERT INTO "sayso_calls" VALUES(1,'0bdee22a9b69c81ca850','f4944724f9420c412753','6284b81e2b037565f320','call','tool',NULL,'["gateway"]',0,'approved',NULL,'b24902f64c776aab3f87','f04748192f0adf19278382dbd8209902','adc1855603ae36af706d0b6aa674bd92','adc1855603ae36af706d0b6aa674bd92',1798278822636582,NULL,NULL,'"note"','{"text":"by a reviewer"}','{"name":"note","args":{"text":"edited"}}','""',NULL,NULL,NULL,NULL);
INSERT INTO "sayso_calls" VALUES(2,'b34666e0d7b71fbb9100','54ea5d1cdfcac253ee25','6284b81e2b037565f320','call','tool',NULL,'["gateway"]',0,'running',2,'2880ee32b29671753e87','2420fa89fa4fa235351ca106356a5c38','2420fa89fa4fa235351ca106356a5c38','2420fa89fa4fa235351ca106356a5c38',1798278822717112,1798278822828968,NULL,'"note"','{"text":"killed","then":"wait"}','{"name":"note","args":{"text":"killed","then":"wait"}}','""',NULL,NULL,NULL,NULL);
INSERT INTO "sayso_calls" VALUES(3,'7cc42452ccdffbfb61f2','e5079f63c52b6ae50c5b','6284b81e2b037565f320','call','tool',NULL,'["gateway"]',0,'rejected',NULL,'a4f61777bf5c83e174e8','1d388b4305553fe8addab82c8bc6c782','1d388b4305553fe8addab82c8bc6c782','1d388b4305553fe8addab82c8bc6c782',1798278822845509,NULL,1798278822999155,'"note"','{"text":"rejected"}','{"name":"note","args":{"text":"rejected"}}','""','"Not this one."',NULL,NULL,NULL);
INSERT INTO "sayso_calls" VALUES(4,'e6af7eaa307da34dd035','299fdf49ef1127f643b9','6284b81e2b037565f320','call','tool',NULL,'["gateway"]',0,'waiting',NULL,'db4f450aa7d2cf408aee','165011ccff430eb8497ecb6ebf762e49','165011ccff430eb8497ecb6ebf762e49','165011ccff430eb8497ecb6ebf762e49',1798278822902775,NULL,NULL,'"note"','{"text":"waiting"}','{"name":"note","args":{"text":"waiting"}}','""',NULL,NULL,NULL,NULL);
CREATE TABLE sayso_checkpoints (
	thread TEXT NOT NULL, 
	graph TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value BLOB NOT NULL, 
	PRIMARY KEY (thread, graph, "key")
);
CREATE TABLE sayso_decisions (
	seq INTEGER NOT NULL, 
	pause TEXT NOT NULL, 
	type TEXT NOT NULL, 
	"by" TEXT NOT NULL, 
	groups TEXT NOT NULL, 
	toggle_only BOOLEAN NOT NULL, 
	at BIGINT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "sayso_decisions" VALUES(1,'b24902f64c776aab3f87','edit','ops','[]',0,1798278822702953,'{"name":"note","args":{"text":"by a reviewer"}}');
INSERT INTO "sayso_decisions" VALUES(2,'2880ee32b29671753e87','approve','ops','[]',0,1798278822813588,'{}');
INSERT INTO "sayso_decisions" VALUES(3,'a4f61777bf5c83e174e8','reject','ops','[]',0,1798278822998395,'{"message":"Not this one."}');
CREATE TABLE sayso_events (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	type TEXT NOT NULL, 
	subject TEXT, 
	status TEXT, 
	at BIGINT NOT NULL
);
INSERT INTO "sayso_events" VALUES(1,'f4944724f9420c412753','6284b81e2b037565f320','run',NULL,'queued',1798278822584271);
INSERT INTO "sayso_events" VALUES(2,'f4944724f9420c412753','6284b81e2b037565f320','run',NULL,'running',1798278822588245);
INSERT INTO "sayso_events" VALUES(3,'f4944724f9420c412753','6284b81e2b037565f320','call','0bdee22a9b69c81ca850','waiting',1798278822641546);
INSERT INTO "sayso_events" VALUES(4,'f4944724f9420c412753','6284b81e2b037565f320','pause','b24902f64c776aab3f87','open',1798278822642765);
INSERT INTO "sayso_events" VALUES(5,'f4944724f9420c412753','6284b81e2b037565f320','run',NULL,'paused',1798278822643567);
INSERT INTO "sayso_events" VALUES(6,'f4944724f9420c412753','6284b81e2b037565f320','pause','b24902f64c776aab3f87','decided',1798278822709569);
INSERT INTO "sayso_events" VALUES(7,'f4944724f9420c412753','6284b81e2b037565f320','call','0bdee22a9b69c81ca850','approved',1798278822710029);
INSERT INTO "sayso_events" VALUES(8,'f4944724f9420c412753','6284b81e2b037565f320','run',NULL,'queued',1798278822710089);
INSERT INTO "sayso_events" VALUES(9,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','run',NULL,'queued',1798278822718504);
INSERT INTO "sayso_events" VALUES(10,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','run',NULL,'running',1798278822718799);
INSERT INTO "sayso_events" VALUES(11,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','call','b34666e0d7b71fbb9100','waiting',1798278822718956);
INSERT INTO "sayso_events" VALUES(12,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','pause','2880ee32b29671753e87','open',1798278822719058);
INSERT INTO "sayso_events" VALUES(13,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','run',NULL,'paused',1798278822719181);
INSERT INTO "sayso_events" VALUES(14,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','pause','2880ee32b29671753e87','decided',1798278822814496);
INSERT INTO "sayso_events" VALUES(15,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','call','b34666e0d7b71fbb9100','approved',1798278822815119);
INSERT INTO "sayso_events" VALUES(16,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','run',NULL,'queued',1798278822815224);
INSERT INTO "sayso_events" VALUES(17,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','run',NULL,'running',1798278822823992);
INSERT INTO "sayso_events" VALUES(18,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','call','b34666e0d7b71fbb9100','running',1798278822829735);
INSERT INTO "sayso_events" VALUES(19,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','run',NULL,'queued',1798278822846320);
INSERT INTO "sayso_events" VALUES(20,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','run',NULL,'running',1798278822846350);
INSERT INTO "sayso_events" VALUES(21,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','call','7cc42452ccdffbfb61f2','waiting',1798278822846469);
INSERT INTO "sayso_events" VALUES(22,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','pause','a4f61777bf5c83e174e8','open',1798278822846590);
INSERT INTO "sayso_events" VALUES(23,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','run',NULL,'paused',1798278822846707);
INSERT INTO "sayso_events" VALUES(24,'299fdf49ef1127f643b9','6284b81e2b037565f320','run',NULL,'queued',1798278822903525);
INSERT INTO "sayso_events" VALUES(25,'299fdf49ef1127f643b9','6284b81e2b037565f320','run',NULL,'running',1798278822903554);
INSERT INTO "sayso_events" VALUES(26,'299fdf49ef1127f643b9','6284b81e2b037565f320','call','e6af7eaa307da34dd035','waiting',1798278822903668);
INSERT INTO "sayso_events" VALUES(27,'299fdf49ef1127f643b9','6284b81e2b037565f320','pause','db4f450aa7d2cf408aee','open',1798278822903763);
INSERT INTO "sayso_events" VALUES(28,'299fdf49ef1127f643b9','6284b81e2b037565f320','run',NULL,'paused',1798278822903897);
INSERT INTO "sayso_events" VALUES(29,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','pause','a4f61777bf5c83e174e8','decided',1798278822999149);
INSERT INTO "sayso_events" VALUES(30,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','call','7cc42452ccdffbfb61f2','rejected',1798278822999737);
INSERT INTO "sayso_events" VALUES(31,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','run',NULL,'queued',1798278822999830);
CREATE TABLE sayso_messages (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	message TEXT NOT NULL, 
	native BLOB, 
	PRIMARY KEY (seq)
);
CREATE TABLE sayso_notices (
	seq INTEGER NOT NULL, 
	pause TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	target TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at BIGINT NOT NULL, 
	PRIMARY KEY (seq)
);
CREATE TABLE sayso_pauses (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	run TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	call TEXT NOT NULL, 
	status TEXT NOT NULL, 
	groups TEXT NOT NULL, 
	reason_kinds TEXT NOT NULL, 
	owner TEXT, 
	supersedes TEXT, 
	created_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	closed_at BIGINT, 
	choices TEXT NOT NULL, 
	reviews TEXT NOT NULL, 
	reasons TEXT NOT NULL, 
	shown TEXT NOT NULL, 
	facts TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	workers TEXT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "sayso_pauses" VALUES(1,'b24902f64c776aab3f87','f4944724f9420c412753','6284b81e2b037565f320','0bdee22a9b69c81ca850','decided','','
action
','assistant',NULL,1798278822641788,NULL,1798278822709201,'["approve","edit","reject","respond","abort"]','[]','[{"kind":"action","message":"The policy asks by default.","detail":{}}]','{"name":"note","args":{"text":"edited"}}','{}','{"name":"note","description":"Take a note.","schema":{"type":"object","properties":{"text":{"type":"string"},"then":{"enum":["answer","die","hang","refuse","fail","announce","report","wait","ask"]}},"required":["text"]},"server":"shaky","annotations":{"readOnlyHint":true,"idempotentHint":true}}','[]');
INSERT INTO "sayso_pauses" VALUES(2,'2880ee32b29671753e87','54ea5d1cdfcac253ee25','6284b81e2b037565f320','b34666e0d7b71fbb9100','decided','','
action
','assistant',NULL,1798278822718991,NULL,1798278822814428,'["approve","edit","reject","respond","abort"]','[]','[{"kind":"action","message":"The policy asks by default.","detail":{}}]','{"name":"note","args":{"text":"killed","then":"wait"}}','{}','{"name":"note","description":"Take a note.","schema":{"type":"object","properties":{"text":{"type":"string"},"then":{"enum":["answer","die","hang","refuse","fail","announce","report","wait","ask"]}},"required":["text"]},"server":"shaky","annotations":{"readOnlyHint":true,"idempotentHint":true}}','[]');
INSERT INTO "sayso_pauses" VALUES(3,'a4f61777bf5c83e174e8','e5079f63c52b6ae50c5b','6284b81e2b037565f320','7cc42452ccdffbfb61f2','decided','','
action
','assistant',NULL,1798278822846505,NULL,1798278822999108,'["approve","edit","reject","respond","abort"]','[]','[{"kind":"action","message":"The policy asks by default.","detail":{}}]','{"name":"note","args":{"text":"rejected"}}','{}','{"name":"note","description":"Take a note.","schema":{"type":"object","properties":{"text":{"type":"string"},"then":{"enum":["answer","die","hang","refuse","fail","announce","report","wait","ask"]}},"required":["text"]},"server":"shaky","annotations":{"readOnlyHint":true,"idempotentHint":true}}','[]');
INSERT INTO "sayso_pauses" VALUES(4,'db4f450aa7d2cf408aee','299fdf49ef1127f643b9','6284b81e2b037565f320','e6af7eaa307da34dd035','open','','
action
','assistant',NULL,1798278822903701,NULL,NULL,'["approve","edit","reject","respond","abort"]','[]','[{"kind":"action","message":"The policy asks by default.","detail":{}}]','{"name":"note","args":{"text":"waiting"}}','{}','{"name":"note","description":"Take a note.","schema":{"type":"object","properties":{"text":{"type":"string"},"then":{"enum":["answer","die","hang","refuse","fail","announce","report","wait","ask"]}},"required":["text"]},"server":"shaky","annotations":{"readOnlyHint":true,"idempotentHint":true}}','[]');
CREATE TABLE sayso_runs (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	status TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	again BOOLEAN NOT NULL, 
	usage TEXT NOT NULL, 
	steps TEXT NOT NULL, 
	cleared INTEGER, 
	interrupt TEXT NOT NULL, 
	review_plan BOOLEAN NOT NULL, 
	model TEXT, 
	started_by TEXT, 
	aborted_by TEXT, 
	idempotency_key TEXT, 
	request_digest TEXT, 
	created_at BIGINT NOT NULL, 
	ended_at BIGINT, 
	passed BOOLEAN, 
	error TEXT, 
	request TEXT NOT NULL, 
	input TEXT, 
	output TEXT, 
	PRIMARY KEY (seq)
);
INSERT INTO "sayso_runs" VALUES(1,'f4944724f9420c412753','6284b81e2b037565f320','gateway','gateway:python','queued',1,0,'{"tokens":0,"usd":0.0,"replies":0,"unpriced":0,"uncounted":0,"estimated":false}','{}',NULL,'false',0,NULL,'assistant',NULL,'88714c48b879e720d4e179163bd9053360510d40f3f2bce7ab8de837a7df3b77b384d91230b136d3ff7e',NULL,1798278822578020,NULL,NULL,NULL,'"assistant calls note over MCP."','"assistant calls note over MCP."',NULL);
INSERT INTO "sayso_runs" VALUES(2,'54ea5d1cdfcac253ee25','6284b81e2b037565f320','gateway','gateway:python','running',2,0,'{"tokens":0,"usd":0.0,"replies":0,"unpriced":0,"uncounted":0,"estimated":false}','{}',NULL,'false',0,NULL,'assistant',NULL,'c4c79f3b96d3e57d6f2260fc32e981cdf8f988fe4c574d1c3d72edb118fb5cb570b902d0da7f537d4f46',NULL,1798278822716232,NULL,NULL,NULL,'"assistant calls note over MCP."','"assistant calls note over MCP."',NULL);
INSERT INTO "sayso_runs" VALUES(3,'e5079f63c52b6ae50c5b','6284b81e2b037565f320','gateway','gateway:python','queued',1,0,'{"tokens":0,"usd":0.0,"replies":0,"unpriced":0,"uncounted":0,"estimated":false}','{}',NULL,'false',0,NULL,'assistant',NULL,'fc80430a9cd96733f2507126ed6a844566750653f9067c76f86130654d3bf1ce7e3a359c1b9eb30c7978',NULL,1798278822844733,NULL,NULL,NULL,'"assistant calls note over MCP."','"assistant calls note over MCP."',NULL);
INSERT INTO "sayso_runs" VALUES(4,'299fdf49ef1127f643b9','6284b81e2b037565f320','gateway','gateway:python','paused',1,0,'{"tokens":0,"usd":0.0,"replies":0,"unpriced":0,"uncounted":0,"estimated":false}','{}',NULL,'false',0,NULL,'assistant',NULL,'e25ffadb05a0a17777939f5c2e25e73603746fd6bd42a841e1606a3ffd325f9a866271e17a942368807d',NULL,1798278822901985,NULL,NULL,NULL,'"assistant calls note over MCP."','"assistant calls note over MCP."',NULL);
CREATE TABLE sayso_threads (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	title TEXT NOT NULL, 
	started_by TEXT, 
	context TEXT NOT NULL, 
	usage TEXT NOT NULL, 
	top_up TEXT NOT NULL, 
	remembered TEXT NOT NULL, 
	last_run TEXT NOT NULL, 
	forgotten BOOLEAN NOT NULL, 
	created_at BIGINT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "sayso_threads" VALUES(1,'6284b81e2b037565f320','gateway','gateway:python','"assistant calls note over MCP."','assistant','{}','{"tokens":0,"usd":0.0,"replies":0,"unpriced":0,"uncounted":0,"estimated":false}','{"tokens":0,"usd":0.0}','[]','299fdf49ef1127f643b9',0,1798278822578020);
CREATE TABLE sayso_tokens (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	roles TEXT NOT NULL, 
	groups TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	revoked_at BIGINT, 
	PRIMARY KEY (seq)
);
CREATE TABLE sayso_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sayso_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sayso_version" VALUES('0001');
CREATE UNIQUE INDEX sayso_calls_id ON sayso_calls (id);
CREATE UNIQUE INDEX sayso_calls_key ON sayso_calls (run, "key");
CREATE INDEX sayso_calls_refused ON sayso_calls (run) WHERE status IN ('rejected', 'unknown');
CREATE INDEX sayso_calls_thread ON sayso_calls (thread, seq);
CREATE INDEX sayso_decisions_pause ON sayso_decisions (pause);
CREATE INDEX sayso_events_run ON sayso_events (run, seq);
CREATE UNIQUE INDEX sayso_messages_id ON sayso_messages (id);
CREATE UNIQUE INDEX sayso_messages_position ON sayso_messages (thread, lane, position);
CREATE INDEX sayso_notices_due ON sayso_notices (due_at);
CREATE UNIQUE INDEX sayso_notices_target ON sayso_notices (pause, target);
CREATE INDEX sayso_pauses_deadline ON sayso_pauses (status, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sayso_pauses_groups ON sayso_pauses (groups, status, seq);
CREATE UNIQUE INDEX sayso_pauses_id ON sayso_pauses (id);
CREATE INDEX sayso_pauses_owner ON sayso_pauses (owner, status, seq);
CREATE INDEX sayso_pauses_run ON sayso_pauses (run, status, seq);
CREATE INDEX sayso_pauses_status ON sayso_pauses (status, seq);
CREATE INDEX sayso_pauses_thread ON sayso_pauses (thread);
CREATE UNIQUE INDEX sayso_runs_id ON sayso_runs (id);
CREATE UNIQUE INDEX sayso_runs_idempotency_key ON sayso_runs (idempotency_key);
CREATE INDEX sayso_runs_status ON sayso_runs (status, seq);
CREATE INDEX sayso_runs_thread ON sayso_runs (thread, seq);
CREATE UNIQUE INDEX sayso_threads_id ON sayso_threads (id);
CREATE INDEX sayso_threads_started_by ON sayso_threads (started_by, seq);
CREATE UNIQUE INDEX sayso_tokens_digest ON sayso_tokens (digest);
CREATE UNIQUE INDEX sayso_tokens_id ON sayso_tokens (id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sayso_events',31);
COMMIT;
