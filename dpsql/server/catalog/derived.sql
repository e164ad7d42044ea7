-- The relations that follow from pg_catalog's base tables. A column that names the database or
-- the analyst is left NULL here, and is filled in for each connection.

CREATE TEMP VIEW relations AS
SELECT c.*, nspname FROM stored_pg_class c JOIN stored_pg_namespace n ON n.oid = relnamespace
WHERE relkind <> 'i' ORDER BY c.oid;

CREATE TEMP VIEW keys AS
SELECT k.*, relname, attname
FROM stored_pg_constraint k
JOIN relations r ON r.oid = conrelid
JOIN stored_pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
ORDER BY k.oid;

INSERT INTO _facts
SELECT 'description', objoid || '.' || objsubid, description FROM stored_pg_description;

INSERT INTO stored_pg_tables BY NAME
SELECT nspname AS schemaname, relname AS tablename, 'dpsql' AS tableowner, relhasindex AS hasindexes
FROM relations WHERE relkind = 'r';

INSERT INTO stored_pg_views BY NAME
SELECT nspname AS schemaname, relname AS viewname, 'dpsql' AS viewowner
FROM relations WHERE relkind = 'v';

INSERT INTO stored_pg_indexes BY NAME
SELECT 'public' AS schemaname, relname AS tablename, conname AS indexname,
    _pg_get_indexdef(conindid) AS indexdef
FROM keys WHERE contype <> 'f';

INSERT INTO stored_pg_user BY NAME
SELECT oid AS usesysid FROM stored_pg_roles WHERE rolcanlogin;

INSERT INTO stored_information_schema_catalog_name DEFAULT VALUES;

INSERT INTO stored_character_sets BY NAME
SELECT 'UTF8' AS character_set_name, 'UCS' AS character_repertoire, 'UTF8' AS form_of_use;

INSERT INTO stored_schemata BY NAME
SELECT nspname AS schema_name, 'dpsql' AS schema_owner FROM stored_pg_namespace;

INSERT INTO stored_tables BY NAME
SELECT nspname AS table_schema, relname AS table_name,
    if(relkind = 'r', 'BASE TABLE', 'VIEW') AS table_type,
    'NO' AS is_insertable_into, 'NO' AS is_typed
FROM relations;

INSERT INTO stored_views BY NAME
SELECT nspname AS table_schema, relname AS table_name, 'NONE' AS check_option,
    'NO' AS is_updatable, 'NO' AS is_insertable_into
FROM relations WHERE relkind = 'v';

INSERT INTO stored_table_privileges BY NAME
SELECT 'dpsql' AS grantor, nspname AS table_schema, relname AS table_name,
    'SELECT' AS privilege_type, 'NO' AS is_grantable, 'NO' AS with_hierarchy
FROM relations;

INSERT INTO stored_role_table_grants BY NAME FROM stored_table_privileges;

INSERT INTO stored_columns BY NAME
SELECT nspname AS table_schema, relname AS table_name, attname AS column_name,
    attnum AS ordinal_position, attnum AS dtd_identifier,
    if(attnotnull, 'NO', 'YES') AS is_nullable,
    if(attndims > 0, 'ARRAY', _format_type(atttypid, NULL)) AS data_type,
    if(typname = 'text', 1 << 30, NULL) AS character_octet_length,
    __pg_numeric_precision(atttypid, atttypmod) AS numeric_precision,
    __pg_numeric_precision_radix(atttypid, atttypmod) AS numeric_precision_radix,
    __pg_numeric_scale(atttypid, atttypmod) AS numeric_scale,
    __pg_datetime_precision(atttypid, atttypmod) AS datetime_precision,
    'pg_catalog' AS udt_schema, typname AS udt_name,
    'NO' AS is_self_referencing, 'NO' AS is_identity, 'NO' AS identity_cycle,
    'NEVER' AS is_generated, 'NO' AS is_updatable
FROM relations r
JOIN stored_pg_attribute ON attrelid = r.oid
JOIN stored_pg_type t ON t.oid = atttypid
ORDER BY r.oid, attnum;

INSERT INTO stored_column_privileges BY NAME
SELECT 'dpsql' AS grantor, table_schema, table_name, column_name,
    'SELECT' AS privilege_type, 'NO' AS is_grantable
FROM stored_columns;

INSERT INTO stored_table_constraints BY NAME
SELECT 'public' AS constraint_schema, conname AS constraint_name,
    'public' AS table_schema, relname AS table_name,
    MAP {'p': 'PRIMARY KEY', 'u': 'UNIQUE', 'f': 'FOREIGN KEY'}[contype] AS constraint_type,
    'NO' AS is_deferrable, 'NO' AS initially_deferred, 'YES' AS enforced,
    if(contype = 'u', 'YES', NULL) AS nulls_distinct
FROM keys;

INSERT INTO stored_key_column_usage BY NAME
SELECT 'public' AS constraint_schema, conname AS constraint_name,
    'public' AS table_schema, relname AS table_name, attname AS column_name,
    1 AS ordinal_position, if(contype = 'f', 1, NULL) AS position_in_unique_constraint
FROM keys;

-- A foreign key is listed with the column that it references.
INSERT INTO stored_constraint_column_usage BY NAME
SELECT 'public' AS constraint_schema, k.conname AS constraint_name,
    'public' AS table_schema, target.relname AS table_name, target.attname AS column_name
FROM keys k JOIN keys target ON target.conindid = k.conindid AND target.contype <> 'f';

INSERT INTO stored_constraint_table_usage BY NAME
SELECT * EXCLUDE (column_name) FROM stored_constraint_column_usage;

INSERT INTO stored_referential_constraints BY NAME
SELECT 'public' AS constraint_schema, k.conname AS constraint_name,
    'public' AS unique_constraint_schema, target.conname AS unique_constraint_name,
    'NONE' AS match_option, 'NO ACTION' AS update_rule, 'NO ACTION' AS delete_rule
FROM keys k JOIN keys target ON target.conindid = k.conindid AND target.contype <> 'f'
WHERE k.contype = 'f';

CREATE OR REPLACE VIEW _pg_settings AS
FROM stored_pg_settings
UNION ALL BY NAME
SELECT e.key AS name, e.value AS setting, e.value AS reset_val, 'user' AS context,
    'string' AS vartype, 'session' AS source
FROM unnest(map_entries(getvariable('settings')::MAP(VARCHAR, VARCHAR))) AS entries(e);
