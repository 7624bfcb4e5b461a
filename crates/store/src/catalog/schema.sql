-- Times are microseconds since 1970, in UTC.

CREATE TABLE head (
    id TEXT NOT NULL,               -- tells a backup of this database from another database
    revision INTEGER NOT NULL,      -- counts catalog transactions
    version INTEGER NOT NULL,       -- counts commits
    committed_at INTEGER NOT NULL,
    removal INTEGER NOT NULL,       -- the last revision that removed an object
    next_id INTEGER NOT NULL,       -- for segments and blobs
    backed_up_at INTEGER            -- in a backup, the version that was copied
);

CREATE TABLE objects (
    id INTEGER PRIMARY KEY,
    schema TEXT NOT NULL,
    name TEXT NOT NULL,
    revision INTEGER NOT NULL,      -- the last revision that changed anything of the object
    layout INTEGER NOT NULL,        -- the last revision that removed one of its segments or masks
    created INTEGER NOT NULL,
    dropped INTEGER,
    defined INTEGER NOT NULL,
    written INTEGER NOT NULL,
    touched INTEGER NOT NULL,
    progress TEXT NOT NULL,
    expired TEXT NOT NULL
);
CREATE UNIQUE INDEX object_names ON objects (schema, name) WHERE dropped IS NULL;
CREATE INDEX object_revisions ON objects (revision);

CREATE TABLE definitions (
    object INTEGER NOT NULL,
    version INTEGER NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (object, version)
) WITHOUT ROWID;

CREATE TABLE segments (
    object INTEGER NOT NULL,
    id INTEGER NOT NULL,            -- 0 for the row that names the root of the table's manifests
    revision INTEGER NOT NULL,
    meta TEXT NOT NULL,
    blob INTEGER,                   -- the records, if they are not in a file
    summary INTEGER,                -- the blob with a file's statistics
    PRIMARY KEY (object, id)
) WITHOUT ROWID;

CREATE TABLE masks (
    object INTEGER NOT NULL,
    blob INTEGER NOT NULL,
    segment INTEGER NOT NULL,       -- its id; or for a file in a manifest, -1 less its index
    revision INTEGER NOT NULL,
    first_version INTEGER NOT NULL,
    last_version INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (object, blob)
) WITHOUT ROWID;

CREATE TABLE blobs (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);

-- What each commit did to each object.
CREATE TABLE log (
    object INTEGER NOT NULL,
    version INTEGER NOT NULL,
    committed_at INTEGER NOT NULL,
    statement TEXT NOT NULL,
    added INTEGER NOT NULL,         -- rows
    removed INTEGER NOT NULL,       -- rows
    ended INTEGER NOT NULL,         -- records of any kind
    source_time INTEGER,            -- the latest among its records; NULL if it wrote none
    note TEXT,
    PRIMARY KEY (object, version)
) WITHOUT ROWID;
CREATE INDEX log_versions ON log (version);

-- Files and blobs that an object let go of. Each is deleted once no segment and no lease reaches it.
CREATE TABLE garbage (revision INTEGER NOT NULL, file TEXT, blob INTEGER);
