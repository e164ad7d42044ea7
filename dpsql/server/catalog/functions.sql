-- PostgreSQL's functions, each under its name with an underscore before it. One that returns a
-- set is written here to return a list.

-- An argument is pasted into a macro as text, so this table has no name that a query might use.
CREATE MACRO _fact(kind, key) AS
    (SELECT _value FROM _facts WHERE _kind = kind AND _key = key::VARCHAR);
CREATE MACRO _name_of(kind, oid) AS coalesce(_fact(kind, oid), if(oid = 0, '-', oid::VARCHAR));
CREATE MACRO _oid_of(kind, name) AS coalesce(
    TRY_CAST(name AS UINTEGER),
    _fact('to ' || kind, lower(trim(replace(name::VARCHAR, '"', ''))))::UINTEGER);

-- The connection
CREATE MACRO _current_user() AS getvariable('user')::VARCHAR;
CREATE MACRO _current_database() AS getvariable('database')::VARCHAR;
CREATE MACRO _current_schema() AS 'public';
CREATE MACRO _current_schemas(implicit) AS if(implicit, ['pg_catalog', 'public'], ['public']);
CREATE MACRO _setting(name) AS list_filter(
    map_entries(getvariable('settings')), lambda _e: lower(_e.key) = lower(name))[1].value;
CREATE MACRO _current_setting(name, missing_ok := false) AS coalesce(
    _setting(name), if(missing_ok, NULL, error('There is no setting ' || name || '.')));
-- Drivers tune settings that mean nothing here. Only those of dpsql must not be ignored.
CREATE MACRO _set_config(name, value, is_local) AS
    if(name ILIKE 'dpsql.%', error('Use SET to change ' || name || '.'), value::VARCHAR);
CREATE MACRO _version() AS
    'PostgreSQL ' || split_part(_setting('server_version'), ' ', 1) || ' on dpsql, 64-bit';
CREATE MACRO _now() AS now()::TIMESTAMP;
CREATE MACRO _pg_backend_pid() AS 0;
CREATE MACRO _pg_my_temp_schema() AS 0::UINTEGER;
CREATE MACRO _pg_client_encoding() AS 'UTF8';
CREATE MACRO _getdatabaseencoding() AS 'UTF8';
CREATE MACRO _pg_encoding_to_char(encoding) AS 'UTF8';
CREATE MACRO _pg_char_to_encoding(name) AS 6;
CREATE MACRO _pg_encoding_max_length(encoding) AS 4;

-- Objects
CREATE MACRO _pg_get_userbyid(oid) AS coalesce(_fact('regrole', oid), _current_user());
CREATE MACRO _col_description(oid, number) AS _fact('description', oid || '.' || number);
CREATE MACRO _obj_description(oid, catalog := NULL) AS _col_description(oid, 0);
CREATE MACRO _pg_table_is_visible(oid) AS
    NOT regexp_matches(_fact('regclass', oid), '^(dpsql|information_schema)\.');
CREATE MACRO _pg_get_constraintdef(oid, pretty := false) AS _fact('constraint', oid);
CREATE MACRO _pg_get_indexdef(oid, number := 0, pretty := false) AS
    _fact(if(number = 0, 'index', 'index column'), oid);
CREATE MACRO _pg_get_viewdef(oid, pretty := false) AS '';
CREATE MACRO _pg_tablespace_location(oid) AS '';
CREATE MACRO _may(privileges) AS regexp_matches(privileges, 'select|usage|connect|execute', 'i');

-- Types
CREATE MACRO __pg_numeric_precision(type, modifier) AS CASE
    WHEN type = 1700 AND modifier >= 0 THEN (modifier - 4) >> 16
    ELSE MAP {21: 16, 23: 32, 20: 64, 700: 24, 701: 53}[type::INTEGER] END;
CREATE MACRO __pg_numeric_precision_radix(type, modifier) AS
    CASE WHEN type = 1700 THEN 10 WHEN type IN (20, 21, 23, 700, 701) THEN 2 END;
CREATE MACRO __pg_numeric_scale(type, modifier) AS CASE
    WHEN type = 1700 AND modifier >= 0 THEN (modifier - 4) & 65535
    WHEN type IN (20, 21, 23) THEN 0 END;
CREATE MACRO __pg_datetime_precision(type, modifier) AS
    CASE WHEN type = 1082 THEN 0 WHEN type IN (1083, 1114, 1184, 1186, 1266) THEN 6 END;
CREATE MACRO __pg_char_max_length(type, modifier) AS
    CASE WHEN type IN (1042, 1043) AND modifier >= 0 THEN modifier - 4 END;
CREATE MACRO __pg_truetypid(attribute, type) AS struct_extract(attribute, 'atttypid');
CREATE MACRO __pg_truetypmod(attribute, type) AS struct_extract(attribute, 'atttypmod');
CREATE MACRO _format_type(type, modifier) AS _fact('regtype', type) || CASE
    WHEN type = 1700 AND modifier >= 0
    THEN '(' || ((modifier::INTEGER - 4) >> 16) || ',' || ((modifier::INTEGER - 4) & 65535) || ')'
    ELSE '' END;

-- Text
CREATE MACRO _quote_ident(name) AS if(
    regexp_full_match(name, '[a-z_][a-z0-9_]*') AND _fact('reserved', name) IS NULL,
    name, '"' || replace(name, '"', '""') || '"');
CREATE MACRO _quote_literal(value) AS '''' || replace(value::VARCHAR, '''', '''''') || '''';
CREATE MACRO _parse_ident(name) AS list_transform(
    regexp_extract_all(name, '"(?:[^"]|"")*"|[^.\s]+'),
    lambda _e: if(_e[1] = '"', replace(_e[2:-2], '""', '"'), lower(_e)));
CREATE MACRO _similar_to(text, pattern) AS
    regexp_full_match(text, replace(replace(replace(pattern, '.', '\.'), '%', '.*'), '_', '.'));
CREATE MACRO _substring_by_pattern(text, pattern) AS if(
    regexp_matches(text, pattern),
    if(contains(pattern, '('), regexp_extract(text, pattern, 1), regexp_extract(text, pattern)),
    NULL);
CREATE MACRO _pg_size_pretty(bytes) AS bytes || ' bytes';
CREATE MACRO _btrim(text, characters := ' ') AS trim(text, characters);
CREATE MACRO _regexp_replace(text, pattern, replacement, flags := '') AS
    regexp_replace(text, pattern, replacement, flags);
CREATE MACRO _regexp_split_to_array(text, pattern) AS regexp_split_to_array(text, pattern);

-- Arrays
CREATE MACRO _array_length(list, dimension) AS nullif(len(list), 0)::INTEGER;
CREATE MACRO _array_upper(list, dimension) AS _array_length(list, 1);
CREATE MACRO _array_lower(list, dimension) AS if(len(list) > 0, 1, NULL);
CREATE MACRO _cardinality(list) AS len(list)::INTEGER;
CREATE MACRO _array_remove(list, item) AS list_filter(list, lambda _e: _e IS DISTINCT FROM item);
CREATE MACRO _array_to_string(list, separator) AS
    coalesce(list_aggr(list::VARCHAR[], 'string_agg', separator), if(list IS NULL, NULL, ''));

-- Sets
CREATE MACRO _unnest(list) AS list;
CREATE MACRO _generate_series(low, high, step := 1) AS generate_series(
    low::BIGINT,
    if(abs(high::BIGINT - low::BIGINT) > 10000, error('The series is too long.'), high::BIGINT),
    step::BIGINT)::INTEGER[];
CREATE MACRO _generate_subscripts(list, dimension) AS generate_series(1, len(list))::INTEGER[];
CREATE MACRO _regexp_split_to_table(text, pattern) AS regexp_split_to_array(text, pattern);
CREATE MACRO _pg_partition_ancestors(oid) AS []::UINTEGER[];
CREATE MACRO __pg_expandarray(list) AS
    list_transform(list, lambda _e, _i: {'x': _e, 'n': _i::INTEGER});
CREATE MACRO _pg_get_keywords() AS (
    SELECT list({'word': _key, 'catcode': 'R', 'catdesc': 'reserved'} ORDER BY _key)
    FROM _facts WHERE _kind = 'reserved');
CREATE MACRO _pg_options_to_table(options) AS
    []::STRUCT(option_name VARCHAR, option_value VARCHAR)[];
CREATE MACRO _pg_available_extensions() AS
    []::STRUCT(name VARCHAR, default_version VARCHAR, comment VARCHAR)[];
CREATE MACRO _aclexplode(acl) AS list_transform(acl::VARCHAR[], lambda _e: {
    'grantor': 10::UINTEGER, 'grantee': 0::UINTEGER,
    'privilege_type': 'SELECT', 'is_grantable': false});
