-- The tables and columns of PostgreSQL's catalog that clients read. An array is held as JSON.
-- A default is what holds for every object in evenkeel, and most tables stay empty.
PRAGMA case_sensitive_like = true;

CREATE TABLE pg_namespace (oid INT PRIMARY KEY, nspname TEXT, nspowner INT DEFAULT 10, nspacl ARRAY);
CREATE TABLE pg_class (
    oid INT PRIMARY KEY, relname TEXT, relnamespace INT, relkind TEXT, relnatts INT, reltuples INT, relhasindex BOOL,
    reltype INT DEFAULT 0, reloftype INT DEFAULT 0, relowner INT DEFAULT 10, relam INT DEFAULT 0,
    relfilenode INT DEFAULT 0, reltablespace INT DEFAULT 0, relpages INT DEFAULT 0, reltoastrelid INT DEFAULT 0,
    relisshared BOOL DEFAULT 0, relpersistence TEXT DEFAULT 'p', relchecks INT DEFAULT 0, relhasrules BOOL DEFAULT 0,
    relhastriggers BOOL DEFAULT 0, relhassubclass BOOL DEFAULT 0, relrowsecurity BOOL DEFAULT 0,
    relforcerowsecurity BOOL DEFAULT 0, relispopulated BOOL DEFAULT 1, relreplident TEXT DEFAULT 'd',
    relispartition BOOL DEFAULT 0, relacl ARRAY, reloptions ARRAY, relpartbound TEXT
);
CREATE TABLE pg_attribute (
    attrelid INT, attnum INT, attname TEXT, atttypid INT, atttypmod INT, attlen INT, attnotnull BOOL, atthasdef BOOL,
    attndims INT DEFAULT 0, attstattarget INT DEFAULT -1, attstorage TEXT DEFAULT 'p', attcompression TEXT DEFAULT '',
    attidentity TEXT DEFAULT '', attgenerated TEXT DEFAULT '', attisdropped BOOL DEFAULT 0, attislocal BOOL DEFAULT 1,
    attinhcount INT DEFAULT 0, attcollation INT DEFAULT 0, attacl ARRAY, attoptions ARRAY, attfdwoptions ARRAY,
    PRIMARY KEY (attrelid, attnum)
);
CREATE TABLE pg_attrdef (oid INT, adrelid INT, adnum INT, adbin TEXT);
CREATE TABLE pg_type (
    oid INT PRIMARY KEY, typname TEXT, typlen INT, typcategory TEXT, typelem INT, typarray INT, typinput TEXT,
    typnamespace INT DEFAULT 11, typowner INT DEFAULT 10, typtype TEXT DEFAULT 'b', typisdefined BOOL DEFAULT 1,
    typdelim TEXT DEFAULT ',', typrelid INT DEFAULT 0, typnotnull BOOL DEFAULT 0, typbasetype INT DEFAULT 0,
    typtypmod INT DEFAULT -1, typndims INT DEFAULT 0, typcollation INT DEFAULT 0, typstorage TEXT DEFAULT 'p',
    typdefault TEXT, typacl ARRAY
);
CREATE TABLE pg_index (
    indexrelid INT, indrelid INT, indnatts INT, indnkeyatts INT, indkey ARRAY, indoption ARRAY, indclass ARRAY,
    indcollation ARRAY, indisunique BOOL DEFAULT 1, indisprimary BOOL DEFAULT 1, indisexclusion BOOL DEFAULT 0,
    indimmediate BOOL DEFAULT 1, indisclustered BOOL DEFAULT 0, indisvalid BOOL DEFAULT 1, indisready BOOL DEFAULT 1,
    indislive BOOL DEFAULT 1, indisreplident BOOL DEFAULT 0, indexprs TEXT, indpred TEXT
);
CREATE TABLE pg_constraint (
    oid INT, conname TEXT, connamespace INT, conrelid INT, conindid INT, conkey ARRAY, contype TEXT DEFAULT 'p',
    condeferrable BOOL DEFAULT 0, condeferred BOOL DEFAULT 0, convalidated BOOL DEFAULT 1, contypid INT DEFAULT 0,
    conparentid INT DEFAULT 0, confrelid INT DEFAULT 0, confupdtype TEXT, confdeltype TEXT, confmatchtype TEXT,
    conislocal BOOL DEFAULT 1, connoinherit BOOL DEFAULT 1, confkey ARRAY, conbin TEXT
);
CREATE TABLE pg_roles (
    oid INT, rolname TEXT, rolsuper BOOL, rolinherit BOOL DEFAULT 1, rolcreaterole BOOL, rolcreatedb BOOL DEFAULT 0,
    rolcanlogin BOOL DEFAULT 1, rolreplication BOOL DEFAULT 0, rolconnlimit INT DEFAULT -1, rolvaliduntil TEXT,
    rolbypassrls BOOL DEFAULT 0, rolconfig ARRAY
);
CREATE TABLE pg_database (
    oid INT DEFAULT 1, datname TEXT DEFAULT 'evenkeel', datdba INT DEFAULT 10, encoding INT DEFAULT 6,
    datcollate TEXT DEFAULT 'C', datctype TEXT DEFAULT 'C', datistemplate BOOL DEFAULT 0, datallowconn BOOL DEFAULT 1,
    datconnlimit INT DEFAULT -1, dattablespace INT DEFAULT 0, datacl ARRAY
);
INSERT INTO pg_database DEFAULT VALUES;
CREATE TABLE pg_am (oid INT, amname TEXT, amtype TEXT);
INSERT INTO pg_am VALUES (403, 'btree', 'i');
CREATE TABLE pg_settings (name TEXT, setting TEXT);

CREATE VIEW pg_user AS SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM pg_roles;
CREATE VIEW pg_tables AS
SELECT nspname AS schemaname, relname AS tablename, 'evenkeel' AS tableowner, relhasindex AS hasindexes
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r';
CREATE VIEW pg_views AS
SELECT nspname AS schemaname, relname AS viewname, 'evenkeel' AS viewowner, pg_get_viewdef(c.oid) AS definition
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'v';
CREATE VIEW pg_matviews AS
SELECT nspname AS schemaname, relname AS matviewname, 'evenkeel' AS matviewowner, relispopulated AS ispopulated,
    pg_get_viewdef(c.oid) AS definition
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'm';
CREATE VIEW pg_indexes AS
SELECT nspname AS schemaname, relname AS tablename, conname AS indexname, pg_get_indexdef(conindid) AS indexdef
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace;

CREATE TABLE pg_auth_members (roleid INT, member INT, grantor INT, admin_option BOOL);
CREATE TABLE pg_collation (oid INT, collname TEXT, collnamespace INT);
CREATE TABLE pg_depend (classid INT, objid INT, objsubid INT, refclassid INT, refobjid INT, refobjsubid INT, deptype TEXT);
CREATE TABLE pg_description (objoid INT, classoid INT, objsubid INT, description TEXT);
CREATE TABLE pg_enum (oid INT, enumtypid INT, enumsortorder INT, enumlabel TEXT);
CREATE TABLE pg_extension (oid INT, extname TEXT, extnamespace INT, extversion TEXT);
CREATE TABLE pg_inherits (inhrelid INT, inhparent INT, inhseqno INT, inhdetachpending BOOL);
CREATE TABLE pg_opclass (oid INT, opcname TEXT, opcdefault BOOL);
CREATE TABLE pg_policy (oid INT, polname TEXT, polrelid INT, polcmd TEXT, polpermissive BOOL, polroles ARRAY, polqual TEXT, polwithcheck TEXT);
CREATE TABLE pg_proc (oid INT, proname TEXT, pronamespace INT, proowner INT, prokind TEXT, prorettype INT);
CREATE TABLE pg_publication (oid INT, pubname TEXT, puballtables BOOL);
CREATE TABLE pg_publication_rel (oid INT, prpubid INT, prrelid INT);
CREATE TABLE pg_range (rngtypid INT, rngsubtype INT, rngmultitypid INT);
CREATE TABLE pg_rewrite (oid INT, rulename TEXT, ev_class INT, ev_enabled TEXT);
CREATE TABLE pg_sequence (seqrelid INT, seqtypid INT, seqstart INT, seqincrement INT, seqmax INT, seqmin INT, seqcache INT, seqcycle BOOL);
CREATE TABLE pg_statistic_ext (oid INT, stxrelid INT, stxname TEXT, stxnamespace INT, stxstattarget INT, stxkeys ARRAY, stxkind ARRAY);
CREATE TABLE pg_tablespace (oid INT, spcname TEXT, spcowner INT);
CREATE TABLE pg_trigger (oid INT, tgrelid INT, tgname TEXT, tgenabled TEXT, tgisinternal BOOL);
