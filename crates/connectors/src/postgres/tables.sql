-- One JSON object for each of the tables $tables, whose changes are to come through the publication $publication.
SELECT json_build_object(
    'id', c.oid::text,
    'highest', c.relnatts,
    'is_partitioned', c.relkind = 'p',
    'identity', c.relreplident,
    'is_readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),
    'is_owned', pg_has_role(c.relowner, 'USAGE'),
    'hides_rows', row_security_active(c.oid),
    'names_generated', c.relreplident = 'f' AND current_setting('server_version_num')::int >= 180000
        AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped),
    'membership', (
        SELECT CASE WHEN to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL
                    THEN p.xmin::text || '/' || coalesce(r.oid, 0) END
        FROM pg_publication p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
        WHERE p.pubname = $publication AND p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate
            AND (p.pubviaroot OR c.relkind <> 'p')
            AND (r.oid IS NOT NULL OR c.oid IN (SELECT relid FROM pg_get_publication_tables(p.pubname)))),
    'key', (
        SELECT coalesce(json_agg(a.attname ORDER BY k.place), '[]')
        FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place), pg_attribute a
        WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND k.place <= i.indnkeyatts
            AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
            AND a.attrelid = c.oid AND a.attnum = k.number),
    'leaves', (
        SELECT coalesce(json_agg(json_build_object(
            'id', l.oid::int8, 'file', l.relfilenode::int8, 'name', l.oid::regclass::text, 'identity', l.relreplident,
            'is_logged', l.relpersistence = 'p' AND l.relkind = 'r') ORDER BY l.oid), '[]')
        FROM pg_class l
        WHERE l.relkind <> 'p' AND l.oid IN (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid))),
    'columns', (
        SELECT coalesce(json_agg(json_build_object(
            'number', a.attnum, 'name', a.attname, 'wire', a.atttypid || '/' || a.atttypmod, 'stamp', a.xmin::text,
            'initial', CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END,
            'declared', (
                WITH RECURSIVE base (id, modifier) AS (
                    SELECT a.atttypid, a.atttypmod
                    UNION ALL
                    SELECT typbasetype, typtypmod FROM base JOIN pg_type ON oid = id WHERE typtype = 'd')
                SELECT CASE WHEN typdelim = ',' THEN format_type(id, modifier) ELSE 'text' END
                FROM base JOIN pg_type ON oid = id WHERE typtype <> 'd')) ORDER BY a.attnum), '[]')
        FROM pg_attribute a
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''))
FROM pg_class c
WHERE c.oid = ANY ($tables)
