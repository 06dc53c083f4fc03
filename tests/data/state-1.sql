PRAGMA application_id = 1920168036;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "facts" VALUES('origin http://a.test','""');
INSERT INTO "facts" VALUES('scope http://a.test/','true');
INSERT INTO "facts" VALUES('elapsed','0.008364799999981187');
INSERT INTO "facts" VALUES('begun','1799168406.6802135');
INSERT INTO "facts" VALUES('cookie ["a.test", "/", "id", true]','["id", "7", "a.test", "/", null, true, false, false]');
CREATE TABLE failures (visit INTEGER, entry TEXT, failure TEXT NOT NULL);
INSERT INTO "failures" VALUES(2,'["http://a.test/gone", 1, 0, 0, "http://a.test/", "link", 0, null]','["http://a.test/gone", "http://a.test/", "404", {"pages": 1, "size": 9, "broken_count": 1, "statuses 404": 1}]');
CREATE TABLE queue (
    id INTEGER PRIMARY KEY, host TEXT NOT NULL, taken INTEGER NOT NULL,
    url TEXT NOT NULL, depth INTEGER NOT NULL, level INTEGER NOT NULL, priority INTEGER NOT NULL,
    referrer TEXT, role TEXT NOT NULL, reach INTEGER NOT NULL, detail TEXT
);
INSERT INTO "queue" VALUES(4,'a.test',0,'http://a.test/b',1,0,0,'http://a.test/','link',0,NULL);
INSERT INTO "queue" VALUES(5,'a.test',0,'http://a.test/form',2,0,0,'http://a.test/a','follow',0,'{"method": "POST", "headers": [["Content-Type", "application/x-www-form-urlencoded"]], "body": "cT0x", "context": {"n": 1}}');
CREATE TABLE seen (identity TEXT PRIMARY KEY, entry INTEGER) WITHOUT ROWID;
INSERT INTO "seen" VALUES('POST http://a.test/form 02f5e6e36c0369d5dbc9195fb0cf6d5eb415a620d0b80b8bc080039186e26925',5);
INSERT INTO "seen" VALUES('SKIP mailto:x@a.test',NULL);
INSERT INTO "seen" VALUES('http://a.test/',1);
INSERT INTO "seen" VALUES('http://a.test/a',3);
INSERT INTO "seen" VALUES('http://a.test/b',4);
INSERT INTO "seen" VALUES('http://a.test/gone',2);
CREATE TABLE terms (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "terms" VALUES('options','{"scope": "host", "max_depth": null, "max_repeats": 3, "include": [], "exclude": [], "ext": [], "no_extensionless": false, "assets": false, "external_assets": false, "check": false, "sitemaps": false, "no_robots": false, "allow_private": false, "follow_links": true, "follow_redirects": true}');
INSERT INTO "terms" VALUES('seeds','{"count": 1, "first": ["http://a.test/"], "digest": "b28e3efd6948b8cf6ad9c713cc1225ad11ef27c54a95939f7fd248d6d4ff2116"}');
CREATE TABLE totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "totals" VALUES('entries',5);
INSERT INTO "totals" VALUES('unfinished',2);
INSERT INTO "totals" VALUES('done',3);
INSERT INTO "totals" VALUES('pages',3);
INSERT INTO "totals" VALUES('size',107);
INSERT INTO "totals" VALUES('received',471);
INSERT INTO "totals" VALUES('connections',1);
INSERT INTO "totals" VALUES('broken_count',1);
INSERT INTO "totals" VALUES('answered',1);
INSERT INTO "totals" VALUES('statuses 200',2);
INSERT INTO "totals" VALUES('statuses 404',1);
INSERT INTO "totals" VALUES('skips scheme',1);
CREATE TABLE visits (
    id INTEGER PRIMARY KEY, url TEXT NOT NULL, status INTEGER, depth INTEGER NOT NULL,
    referrer TEXT, content_type TEXT, size INTEGER NOT NULL, location TEXT, error TEXT, message TEXT
);
INSERT INTO "visits" VALUES(1,'http://a.test/',200,0,NULL,'text/html',97,NULL,NULL,NULL);
INSERT INTO "visits" VALUES(2,'http://a.test/gone',404,1,'http://a.test/','text/html',9,NULL,NULL,NULL);
INSERT INTO "visits" VALUES(3,'http://a.test/a',200,1,'http://a.test/','text/html',1,NULL,NULL,NULL);
CREATE INDEX turns ON queue (host, level, priority DESC) WHERE NOT taken;
COMMIT;
