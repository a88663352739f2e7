-- index.sqlite, with user_version 4. It is made from the record, is not signed, and is rebuilt if lost or damaged.
-- Times are RFC 3339, in UTC.

-- One row for each session. `interpreter sessions` brings it up to date.
CREATE TABLE IF NOT EXISTS sessions (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL, -- the command that started it
    started TEXT NOT NULL,
    updated TEXT NOT NULL,
    cwd TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    title TEXT NOT NULL, -- the start of the first prompt
    name TEXT, -- given by the owner
    archived INTEGER NOT NULL,
    imported_from TEXT, -- upstream's id for it
    bytes INTEGER NOT NULL -- the length of its file when this row was made
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS sessions_by_use ON sessions (updated);

-- Where ledger/catalog.jsonl has a key, a revocation or a session's head. Each run brings it up to date.
CREATE TABLE IF NOT EXISTS places (
    subject TEXT NOT NULL, -- the session, or `keys`
    start INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (subject, start)
) WITHOUT ROWID;

-- How much of the catalog is in `places`.
CREATE TABLE IF NOT EXISTS mapped (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    bytes INTEGER NOT NULL,
    ending BLOB NOT NULL -- the last of those bytes. If they change, it is mapped afresh
);

-- One row for each step that `interpreter audit show` prints. `interpreter audit search` brings it up to date.
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL, -- or `catalog`
    seq INTEGER NOT NULL,
    time TEXT NOT NULL,
    kind TEXT NOT NULL,
    path TEXT, -- the file, or a command's folder
    host TEXT,
    title TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS entries_by_session ON entries (session);
CREATE INDEX IF NOT EXISTS entries_by_time ON entries (time);

-- The chains that are in `entries`.
CREATE TABLE IF NOT EXISTS indexed (
    session TEXT PRIMARY KEY,
    stamp TEXT NOT NULL, -- changes when its file does, or a key is revoked
    problem TEXT -- why only a part of it is there
) WITHOUT ROWID;

-- Finds any run of three or more characters in `entries`.
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    title, body, content = entries, content_rowid = id, tokenize = trigram
);
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER IF NOT EXISTS entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO words (rowid, title, body) VALUES (new.id, new.title, new.body);
END;
CREATE TRIGGER IF NOT EXISTS entry_removed AFTER DELETE ON entries BEGIN
    INSERT INTO words (words, rowid, title, body) VALUES ('delete', old.id, old.title, old.body);
END;
