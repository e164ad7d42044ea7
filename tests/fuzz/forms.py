"""The words of the query grammar.

Choices are parted by semicolons. <x> stands for a scalar of that kind, and # for a simple filter.
"""

KEYS = """word; flag; b; a; a // 5 * 5; a % 3; year(born); date_trunc('month', born); price > 50;
    date_trunc('week', seen); floor(x); round(price / 25); dayname(seen); hour(seen); x; rate;
    CASE WHEN a < 3 THEN 'low' WHEN a < 12 THEN 'mid' END; coalesce(word, '?'); seen::DATE"""
FILTERS = """<int> <compare> <int>; <num> <compare> <num>; <num> BETWEEN <num> AND <num>;
    <text> IN (<word>, <word>); <int> NOT IN (1, 2, 7); <time> <compare> <time>; <any> IS NOT NULL;
    <int> IN (1, 2, 3, NULL); <text> <compare> <text>"""
FROM_T = """t; t; t; t; t; t; t AS u; main.t; (FROM t WHERE #) u; (SELECT * FROM t ORDER BY a);
    (SELECT * REPLACE (20 - a AS a, price * rate AS price, NOT flag AS flag) FROM t);
    (FROM t WHERE # UNION ALL FROM t WHERE #); t JOIN days ON num = b; t, days;
    t LEFT JOIN days ON num = a AND #; t JOIN days ON day = seen::DATE;
    days RIGHT JOIN t ON weight < x; t SEMI JOIN days ON num = a; t ANTI JOIN days ON num = a;
    t JOIN (VALUES (1, 'p'), (2, 'q'), (2, 'r'), (NULL, 's')) l(b, label) USING (b);
    t NATURAL JOIN (SELECT num AS b, name FROM days WHERE num > 1);
    t JOIN days JOIN (SELECT v FROM tags) ON v = num ON num <= b;
    t LEFT JOIN (days JOIN (SELECT v FROM tags) ON v > num) ON num = a;
    (FROM t JOIN days ON num = b AND #); t JOIN (SELECT num::UTINYINT AS b FROM days) USING (b);
    t JOIN range(4) r(i) ON b % 4 >= i;
    t JOIN (SELECT b, count(*) AS size FROM t GROUP BY b HAVING count(*) > 2) USING (b)"""
FROM_PEOPLE = """t JOIN (SELECT who, v FROM orders) USING (who);
    t LEFT JOIN (SELECT who, count(*) AS c FROM visits GROUP BY who) o USING (who);
    t SEMI JOIN orders o ON o.who = t.who AND o.v < t.a;
    (FROM t QUALIFY row_number() OVER (PARTITION BY who ORDER BY n DESC) = 1);
    (SELECT DISTINCT ON (who) * FROM t ORDER BY who, a, n);
    (SELECT * REPLACE (lag(a, 1, 0) OVER (PARTITION BY who ORDER BY n) AS a) FROM t);
    (SELECT * REPLACE (sum(price) OVER (PARTITION BY who ORDER BY n ROWS 1 PRECEDING) AS price,
        max(born) OVER (PARTITION BY who) AS born) FROM t);
    (SELECT * REPLACE (avg(x) OVER w AS x, rank() OVER w AS b) FROM t
        WINDOW w AS (PARTITION BY who ORDER BY flag));
    (SELECT who, sum(a) AS a, count(*) AS b, avg(price) AS price, min(rate) AS rate, median(x) AS x,
        max(y) AS y, min(word) AS word, bool_or(flag) AS flag, min(born) AS born,
        max(seen) AS seen FROM t GROUP BY who)"""
SUBQUERIES = """EXISTS (FROM days JOIN (SELECT v AS p FROM tags) ON p = num AND p < <int>);
    <int> IN (SELECT num FROM days); <int> NOT IN (SELECT v FROM tags);
    <num> > (SELECT avg(a) + 0.0137 FROM t); <int> < (SELECT max(num) FROM days);
    EXISTS (FROM days WHERE num = <int>); NOT EXISTS (SELECT 1 FROM days WHERE day > <time>);
    <int> = ANY (SELECT num FROM days WHERE num > 2); <num> < (SELECT count(*) FROM orders);
    <num> > (SELECT sum(weight) FROM days WHERE num < <int>);
    <text> IN (SELECT word FROM t GROUP BY word HAVING count(*) > 4)"""
ARGUMENTS = """<num>; <num>; <num>; <int>; <num> + <num>; <num> * <num>; <int> - <int>; -<num>;
    abs(<num>); <bool>::INT; CASE WHEN <bool> THEN <num> ELSE <num> END; coalesce(<num>, 0);
    <num> / 7; <int> % 4; year(<time>); <date> - DATE '2020-01-01'; length(<text>); <bool>"""
ABOVE = """m0 + m1; m0 * 2.5; -m1; abs(m1 - 3); m1 / m0; 100.0 * m0 / sum(m0) OVER ();
    coalesce(m1, 0); greatest(m0, m1); CASE WHEN m1 > 1.0137 THEN m0 ELSE -m0 END; m0 % 3;
    m0 // 2; sqrt(m0); ln(m0 + 1); m0::TEXT; m0 IN (2, 4); rank() OVER (ORDER BY m0);
    avg(m1) OVER (); sum(m1) OVER (ORDER BY m0); max(m1) OVER (PARTITION BY m0); [m0, 1][1];
    m0 - (SELECT count(*) FROM days); m1 - (SELECT avg(b) FROM t); m1::DOUBLE ** 2; m1 IS NULL;
    [e * 2 FOR e IN [m0, 1] IF e > 1]; struct_pack(c := m0).c; m0::DECIMAL(9, 2) * 3; 2 ** m0;
    printf('%d', m0::INT); m0 BETWEEN 2 AND 4; nullif(m0, 2); 10 // m0; 10 % m0; m0 << 1; m0 & 6;
    DATE '2020-01-01' + m0::INT; INTERVAL (m0) DAY; m0 || ''; sign(m0 - 4); repeat('*', m0 // 4);
    if(m0 > 2, m1, NULL); m0 - m0 - m0; -m0 ** 2; - -m0; m0 / 2 // 1; m0 IS NOT DISTINCT FROM 2;
    round(m0 / 3, 2); trunc(m0 * 0.5); TRY_CAST(m0 * 30 AS TINYINT); ntile(1) OVER (); @(m0 - 4)"""
OUTER = """SELECT *, {above} FROM ({0}); WITH r AS ({0}) SELECT {above}, r.* FROM r WHERE m0 > 2;
    SELECT count(*), sum(m0), avg(m1), max(m1), min(m0) FROM ({0}) r;
    SELECT m0, count(*), sum(m1) FROM ({0}) GROUP BY ROLLUP (m0);
    SELECT m0, m1 FROM ({0}) UNION ALL SELECT m0, m1 FROM ({1});
    SELECT m0 FROM ({0}) {operation} SELECT m0 FROM ({1}); ({0}) UNION ALL BY NAME ({1});
    WITH l AS ({0}), r AS ({1}) SELECT l.*, r.m1 - l.m1 FROM l {join} JOIN r USING (m0);
    WITH r AS ({0}) SELECT l.m0, sum(r.m1) FROM r l, r WHERE l.m0 <= r.m0 GROUP BY 1;
    SELECT name, m1, {above} FROM days {join} JOIN ({0}) ON num = m0;
    SELECT * FROM ({0}) QUALIFY dense_rank() OVER (ORDER BY m0 DESC) <= 2;
    SELECT DISTINCT m0 FROM ({0}); SELECT * EXCLUDE (m0) FROM ({0}) WHERE m1 > 0.0137;
    SELECT num FROM days WHERE num IN (SELECT m0 FROM ({0}));
    WITH r AS MATERIALIZED ({0}) SELECT (SELECT sum(m0) FROM r), (SELECT max(m1) FROM r);
    SELECT list(m0 ORDER BY m0 DESC), string_agg(m0::TEXT, '-' ORDER BY m0) FROM ({0});
    SELECT count(DISTINCT m0), median(m0), sum(m0) FILTER (WHERE m0 > 2), sum(DISTINCT m0)
        FROM ({0});
    SELECT sum(m0 ORDER BY m0), quantile_cont(m0, [0.5]), avg(DISTINCT m0), max(m0, 2) FROM ({0});
    SELECT m0, sum(m0) OVER (ORDER BY m0 RANGE BETWEEN 2 PRECEDING AND CURRENT ROW EXCLUDE TIES),
        count(m1) FILTER (WHERE m0 > 2) OVER (ORDER BY m0 GROUPS 1 PRECEDING) FROM ({0});
    FROM (SELECT m0, m0 + 1 AS p FROM ({0})) UNPIVOT (v FOR q IN (m0, p));
    SELECT * REPLACE (m0 * 2 AS m0) FROM ({0}) r; SELECT r.m0, r.m0, m1 AS m0 FROM ({0}) r;
    SELECT m0, num FROM ({0}) ASOF JOIN days ON m0 >= num; SELECT unnest([m0, 1]), m1 FROM ({0});
    SELECT m0, z FROM ({0}), LATERAL (SELECT m0 + 1 AS z);
    SELECT m0, z FROM ({0}), unnest([m0]) u(z);
    SELECT m0 FROM ({0}) l WHERE m0 >= ALL (SELECT m0 FROM ({1}));
    SELECT m0, m1 FROM ({0}) l ANTI JOIN (SELECT m0 FROM ({1})) r USING (m0);
    SELECT m0, (SELECT sum(r.m1) FROM ({1}) r WHERE r.m0 > l.m0) FROM ({0}) l;
    SELECT m0 AS z, count(*) FROM ({0}) GROUP BY ALL HAVING sum(m0) > 2 ORDER BY ALL DESC LIMIT 2;
    SELECT m0 FROM ({0}) UNION SELECT 2 UNION ALL SELECT NULL ORDER BY m0 DESC LIMIT 3;
    WITH RECURSIVE r(i) AS (SELECT min(m0) FROM ({0}) UNION ALL SELECT i + 9 FROM r
        WHERE i < 30) FROM r;
    SELECT sum(a), count(*) FROM t WHERE b IN (SELECT m0 FROM ({0}));
    SELECT sum(a), count(*) FROM t JOIN (SELECT DISTINCT m0 FROM ({0})) ON m0 > b;
    SELECT COLUMNS('m.') FROM ({0}); SELECT r.c FROM (SELECT m1, m0 FROM ({0})) r(c, d)"""
PUBLIC = """SELECT name, sum(weight) FROM days GROUP BY ROLLUP (name); FROM days WHERE num > 2;
    SELECT town, count(*) FROM tags JOIN days ON v = num GROUP BY ALL; SELECT 1 + 1, 'a' || 'b';
    SELECT name, count(n), sum(a) FROM days LEFT JOIN t ON b = num GROUP BY name;
    SELECT num, (SELECT count(*) FROM t WHERE b = num) FROM days"""

# Spellings that the grammar of `expressions` lacks.
SPELLINGS = {
    "int": """extract(month FROM <time>); extract('dow' FROM <time>); position(<word> IN <text>);
        TRY_CAST(<text> AS INT); try(<int> // <int>); mod(<int>, <int>); ifnull(<int>, <int>);
        <text>.len(); datediff('day', <time>, <time>); weekofyear(<time>); +<int>; - - <int>;
        <int> - <int> - <int> * <int>; <int> % <int> // 2; CASE <text> WHEN <word> THEN <int> END;
        instr(<text>, <text>); ord(<text>); epoch_ns(<time>); CAST(<num> AS SMALLINT) * 2;
        isodow(<time>) + dayofyear(<time>); <int>::TINYINT * 20; sign(<num>) * <int>;
        nullif(<int>, 0); greatest(<int>, NULL); CASE WHEN # THEN 1 ELSE 0 END""",
    "num": """<num> ** 2; 2 ^ <int>; -<num> ** 2; <num> / <num> * <num>; ceiling(<num> / 3);
        TRY_CAST(<text> AS DOUBLE); round(<num> * 1.5, 1); <num>::NUMERIC(9, 2); log(<num>);
        <num> / nullif(<num>, 0); least(<num> / <num>, 4); greatest(<num>, <num>, <int>);
        floor(<num> / 0.1) * 0.1; <num>::REAL; extract(epoch FROM <time> - <time>::TIMESTAMP) / 60;
        CASE WHEN # THEN <num> WHEN # THEN <num> ELSE <num> END; if(#, <num>, NULL)""",
    "text": """substring(<text> FROM <int> FOR 2); trim(BOTH <word> FROM <text>); <text>.upper();
        trim(LEADING 'a' FROM <text>); ucase(<text>); <text> || <int> || '.'; substr(<text>, -2);
        nullif(<text>, <word>); array_slice(<text>, 2, 3); CAST(<num> AS VARCHAR); <bool>::TEXT;
        CASE WHEN # THEN 'yes' ELSE <text> END; strftime(<time>, '%b %Y'); <text>[-1]""",
    "date": """date(<time>); <date> + 1; 7 + <date>; TRY_CAST(<text> AS DATE);
        date_trunc('month', <time>)::DATE; coalesce(<date>, '2020-01-01');
        nullif(<date>, <date>)""",
    "time": """date_add(<time>, INTERVAL 1 MONTH); INTERVAL 2 DAY + <time>;
        <time> + to_weeks(<int>);
        datetrunc('day', <time>); time_bucket(INTERVAL 6 HOUR, <time>); least(<time>, <time>);
        <time> - INTERVAL '36' HOUR; time_bucket(INTERVAL 1 MONTH, <time>); <time>::TIMESTAMPTZ""",
    "bool": """<int> = ANY ([1, 2, 7]); <int> <> ALL ([1, 2]); list_contains([1, 2, NULL], <int>);
        (<int>, <int>) IN ((1, 1), (2, 2)); <int> IN [2, 3];
        <int> NOT IN [1, NULL]; (<int>, <text>) NOT IN ((1, 'ab'), (NULL, <text>)); <int> NOT IN [];
        NOT list_contains([NULL], <int>); NOT <int> = ANY ([1, NULL]); <text> ^@ <word>;
    <any> ISNULL;
        <int> NOT BETWEEN <int> AND <int>; <bool> IS FALSE; <int> != <int>; <int> == <int>;
        <num> IS NOT DISTINCT FROM <num>; <time> >= '2020-03-01'; <date> < '2020-06-01 12:00:00';
        <int> = '2'; <num> > '0.5'; <bool> = <bool>; <int>; NOT <int> = <int>; <text> !~ <regexp>;
        year(<time>) = 2020; <time>::DATE = '2020-02-29'; <int> > 2.5; <text> NOT LIKE <like>;
        coalesce(#, true); (#) IS NOT FALSE; <int> NOT IN (2, NULL); <int> + 1 < 5; abs(<num>) < 1;
        CASE WHEN # THEN # ELSE false END; <time> BETWEEN '2020-02-29' AND '2020-03-20'""",
}
# Whole queries on `t`, in which names could be taken for each other. Each {key} is one key, each
# {sum} one sum, and {occupied} drops the empty groups.
NAMED = """SELECT {key} AS k0, {sum} AS a FROM t GROUP BY k0 {occupied} AND a > 0.0137;
    SELECT b % 3 AS b, count(*) AS n FROM t GROUP BY b {occupied} ORDER BY b, n;
    SELECT a // 4 AS a, sum(a) FROM t WHERE a > 2 GROUP BY 1 {occupied} AND a < 3;
    SELECT -b AS b, count(*) FROM t GROUP BY t.b {occupied} ORDER BY b LIMIT 2;
    SELECT -b AS b, count(*) FROM t GROUP BY b {occupied} ORDER BY t.b LIMIT 2;
    SELECT -b AS b, count(*) FROM t GROUP BY b {occupied} ORDER BY b + 0 LIMIT 2;
    SELECT {key} AS k0, count(*) AS c, c * 2 AS d, d + {sum} FROM t GROUP BY ALL {occupied};
    SELECT {key} AS k0, k0 AS k1, {sum} FROM t WHERE k0 IS NOT NULL GROUP BY ALL {occupied};
    SELECT <int> + 1 AS z, sum(z) FROM t WHERE z > 2 GROUP BY z {occupied};
    SELECT {key} AS k0, {sum} FROM t GROUP BY {key} {occupied} AND {key} IS NOT NULL;
    SELECT {sum}, count(*) FROM t WHERE # GROUP BY {key} {occupied};
    SELECT ({key})::TEXT AS k0, {sum} FROM t GROUP BY {key} {occupied};
    SELECT {key} AS k0, count({key}), count(DISTINCT {key}) FROM t GROUP BY 1 {occupied};
    SELECT coalesce(({key})::TEXT, 'all') AS k0, {sum} FROM t GROUP BY ROLLUP ({key}) {occupied};
    SELECT {key} AS k0, b AS k1, {sum} FROM t GROUP BY CUBE (1, 2) {occupied} AND grouping(b) = 0;
    SELECT word AS k0, flag AS k1, b AS k2, grouping_id(b, word) AS k3, {sum} FROM t
        GROUP BY ROLLUP ((word, flag), b) {occupied};
    SELECT {key} AS k0, {sum} / count(*), sum(count(*)) OVER (ORDER BY {key}) FROM t
        GROUP BY 1 {occupied};
    SELECT b AS k0, flag AS k1, {sum} - lag({sum}) OVER w FROM t GROUP BY b, flag {occupied}
        WINDOW w AS (PARTITION BY flag ORDER BY b);
    SELECT {key} AS k0, count(*) AS c FROM t GROUP BY 1 {occupied}
        QUALIFY rank() OVER (ORDER BY c DESC) = 1;
    SELECT DISTINCT count(*) FROM t GROUP BY {key} {occupied};
    SELECT DISTINCT ON (flag) flag, b, {sum} FROM t GROUP BY 1, 2 {occupied} ORDER BY flag, b DESC;
    SELECT b, (SELECT name FROM days WHERE num = b), {sum} FROM t GROUP BY b {occupied};
    SELECT b, (SELECT max(weight) FROM days d WHERE d.num < t.b) FROM t GROUP BY b {occupied};
    SELECT b, {sum} FROM t GROUP BY b {occupied} AND b IN (SELECT num FROM days WHERE num > 2);
    SELECT b, {sum} FROM t GROUP BY b {occupied} AND EXISTS (FROM days WHERE num = b + 3);
    SELECT b, count(*) FROM t GROUP BY b {occupied}
        AND count(*) > (SELECT count(*) FROM t WHERE #) / 7.3;
    SELECT (SELECT name FROM days WHERE num = b) AS k0, {sum} FROM t GROUP BY 1 {occupied};
    SELECT b IN (SELECT num FROM days WHERE num > 3) AS k0, {sum} FROM t GROUP BY ALL {occupied};
    SELECT sum((SELECT weight FROM days WHERE num = b)), {sum} FROM t WHERE #;
    FROM t SELECT {key} AS k0, {sum} WHERE # GROUP BY ALL {occupied} ORDER BY ALL;
    WITH t AS (FROM t WHERE #) SELECT {key} AS k0, {sum} FROM t GROUP BY 1 {occupied};
    WITH days AS (FROM t WHERE #), u AS (FROM days WHERE #) SELECT {sum}, count(*) FROM u;
    WITH u(p, q) AS (SELECT {key}, <num> FROM t) SELECT p AS k0, sum(q) FROM u
        GROUP BY p {occupied};
    WITH u AS (FROM t WHERE #) SELECT (SELECT {sum} FROM u), count(*) FROM u WHERE #;
    WITH u AS (SELECT avg(a) + 0.0137 AS m FROM t) SELECT a > m AS k0, {sum} FROM t, u
        GROUP BY 1 {occupied};
    SELECT p AS k0, avg(q) FROM (SELECT {key}, <int> FROM t WHERE #) u(p, q) GROUP BY 1 {occupied};
    SELECT k0, sum(q) FROM (SELECT {key} AS k0, <int> AS q FROM t WHERE #
        UNION ALL SELECT {key}, <num> FROM t) GROUP BY 1 {occupied};
    SELECT k0, count(*) FROM (SELECT 'l' AS k0 FROM t WHERE # UNION ALL SELECT plan FROM orders)
        GROUP BY 1 {occupied};
    SELECT sum(a), avg(b) FROM (SELECT a AS b, b AS a FROM t) WHERE a > 2 AND b < 15;
    SELECT word AS k0, sum(a) AS a, avg(a) AS b FROM t GROUP BY word {occupied} AND avg(b) > 3.0137;
    SELECT count(*), {sum} FROM t UNION ALL BY NAME SELECT avg(a), count(*) FROM t WHERE #;
    SELECT "count_star()" + 1, r FROM (SELECT count(*), b FROM t GROUP BY b {occupied}) r;
    SELECT town AS k0, count(*) FROM orders GROUP BY town {occupied} AND town = 'PARIS';
    SELECT town AS k0, count(*) FROM orders JOIN (SELECT town FROM tags) USING (town)
        GROUP BY 1 {occupied};
    WITH days AS (SELECT 9 AS num) SELECT num, (SELECT {sum} FROM t WHERE a = num) FROM days;
    SELECT sum(z), count(*) FROM (SELECT * EXCLUDE (b) RENAME (a AS z) FROM t WHERE #);
    SELECT sum(COLUMNS('^(a|b)$')) FROM t WHERE #; SELECT {sum}, 1, 'x', NULL FROM t GROUP BY ();
    SELECT {sum} FROM t WHERE # HAVING count(*) > 7; SELECT 1 FROM t HAVING {sum} > 0.0137;
    SELECT T."A" AS k0, SUM(main.t.B), Count(T.word) FROM T GROUP BY "a" {occupied};
    SELECT sum(a ORDER BY b), sum(ALL b), a.sum(), count(t.a) FROM t WHERE #;
    SELECT {{'n': count(*), 'of': [count(a), count(word)]}}, count(*)::TEXT || '!' FROM t WHERE #;
    SELECT [b, 2].list_transform(lambda e: e + count(*)) AS k0 FROM t GROUP BY b {occupied};
    SELECT name AS k0, {sum}, avg(weight) FROM t JOIN days ON num = b WHERE # GROUP BY 1 {occupied};
    SELECT num AS k0, name AS k1, {sum} FROM t LEFT JOIN days ON num = a GROUP BY 1, 2 {occupied};
    SELECT day AS k0, count(b), sum(a) FROM days LEFT JOIN t ON b = num AND # GROUP BY 1;
    SELECT name || word AS k0, sum(a * num) FROM t, days WHERE num = b GROUP BY 1 {occupied};
    SELECT d.name AS k0, e.name AS k1, {sum} FROM t JOIN days d ON d.num = b
        LEFT JOIN days e ON e.num = a AND e.name <> d.name GROUP BY ALL {occupied};
    SELECT num AS k0, (SELECT {sum} FROM t WHERE b = num AND #) FROM days;
    SELECT v AS k0, (SELECT count(*) FROM t WHERE a = v AND #) FROM tags;
    SELECT i AS k0, (SELECT count(a) + 1 FROM t WHERE <int> + b = i) FROM range(9) r(i);
    SELECT j AS k0, (SELECT coalesce({sum}, -1) FROM t WHERE word = j)
        FROM (VALUES ('ab'), ('zz'), (NULL)) l(j);
    WITH l AS (SELECT num + 1 AS j FROM days)
        SELECT j AS k0, (SELECT count(*) FROM t WHERE b = j), (SELECT {sum} FROM t
        WHERE a = j) FROM l;
    SELECT j AS k0, (SELECT count(*) FROM t WHERE a = j)
        FROM (SELECT b * 4 AS j FROM t GROUP BY b {occupied});
    SELECT num FROM days WHERE (SELECT count(*) FROM t WHERE b = num AND #) < 3;
    SELECT num, c FROM days, LATERAL (SELECT count(*) AS c FROM t WHERE a = num);
    SELECT b, (SELECT count(*) FROM t u WHERE u.a = t.b) FROM t GROUP BY b {occupied};
    SELECT b, (SELECT {sum} FROM t WHERE a = u.b) FROM t u GROUP BY b {occupied};
    SELECT count(*), (SELECT max(weight) FROM days WHERE num < b) FROM t GROUP BY b {occupied};
    SELECT -b AS b, (SELECT max(weight) FROM days WHERE num < b) FROM t GROUP BY b {occupied};
    SELECT b, (SELECT count(*) FROM orders WHERE v = b) FROM t GROUP BY b {occupied};
    SELECT num, (SELECT {sum} FROM t WHERE a = num HAVING count(*) < 3) FROM days;
    SELECT num FROM days WHERE EXISTS (SELECT count(*) FROM t WHERE a = num + 30);
    SELECT {sum} FROM t WHERE a > (SELECT avg(a) + 0.0137 FROM t u WHERE u.word = t.word);
    SELECT count(*) FROM t WHERE (SELECT count(*) FROM t u WHERE u.a = t.b AND u.flag) = 0;
    SELECT count(*) FROM t WHERE (a, b) NOT IN (SELECT v, v FROM tags WHERE v > 0);
    SELECT count(*) FROM t WHERE (<int> IN (SELECT v FROM tags WHERE v > b)) IS NOT FALSE;
    SELECT count(*) FROM t WHERE <int> <> ALL (SELECT num FROM days WHERE num > 9 - b) OR #;
    SELECT count(*) FROM t WHERE <num> < (SELECT weight FROM days WHERE num < b ORDER BY 1 LIMIT 1);
    SELECT count(*) FROM t WHERE a IN (SELECT num FROM days ORDER BY num DESC LIMIT 3);
    SELECT count(*) FROM t WHERE a IN (SELECT 1 UNION SELECT v FROM tags) OR b = (SELECT 2);
    SELECT b AS k0, avg(a - m) FROM t JOIN (SELECT b, avg(a) AS m FROM t GROUP BY b) USING (b)
        GROUP BY b {occupied};
    SELECT coalesce(name, 'none') AS k0, num IS NULL AS k1, {sum} FROM t
        LEFT JOIN (SELECT *, 1 AS z FROM days WHERE num > 2) ON num = a WHERE z IS NULL OR #
        GROUP BY ALL {occupied};
    SELECT town AS k0, v AS k1, {sum} FROM t JOIN tags ON v <= a GROUP BY ALL {occupied};
    SELECT tags.x AS k0, count(*), sum(v) FROM tags JOIN t ON v < b GROUP BY 1 {occupied};
    SELECT a AS k0, name AS k1, count(*) FROM t JOIN days ON a = weight GROUP BY ALL {occupied};
    SELECT name AS k0, count(b), avg(price) FROM days LEFT JOIN t ON a = num WHERE num > 1
        GROUP BY ROLLUP (name) HAVING grouping(name) = 0;
    SELECT k0, count(*) FROM (SELECT {key} AS k0 FROM t WHERE # UNION ALL SELECT <any> FROM t)
        GROUP BY 1 {occupied};
    SELECT {key} AS k0, count(*), median(b), count(DISTINCT a), max(b) FROM t
        GROUP BY ROLLUP (1) {occupied};
    SELECT * FROM (SELECT flag, b, count(*) AS c FROM t GROUP BY ALL {occupied})
        PIVOT (sum(c) FOR flag IN (true, false));
    SELECT {sum} FROM t WHERE # UNION ALL SELECT count(*) FROM t WHERE # UNION ALL SELECT 1"""
# The same where `t` has people. {within} and {window} read one person's rows, with no ties.
PERSONAL = """SELECT count(DISTINCT who), count(DISTINCT who) FILTER (WHERE #), {sum} FROM t;
    SELECT {key} AS k0, count(DISTINCT who) FROM t GROUP BY ROLLUP (1) {occupied};
    SELECT avg(s), count(s) FROM (SELECT who, {sum} AS s FROM t WHERE # GROUP BY who);
    SELECT c AS k0, count(*) FROM (SELECT {within} AS c FROM t GROUP BY who) GROUP BY 1 {occupied};
    SELECT c AS k0, count(*) FROM (SELECT {within} AS c FROM t GROUP BY who) GROUP BY 1 {occupied};
    SELECT c AS k0, count(*) FROM (SELECT {window} AS c FROM t) GROUP BY 1 {occupied};
    SELECT c AS k0, count(*) FROM (SELECT {window} AS c FROM t WHERE #) GROUP BY 1 {occupied};
    SELECT sum(least(greatest(c, -9), 50)) FROM (SELECT {window} AS c FROM t);
    SELECT sum(c), count(c) FROM (SELECT {within} AS c FROM t GROUP BY who HAVING count(*) > 1);
    SELECT sum(c), count(*) FROM (SELECT {window} AS c FROM t QUALIFY c > 1 AND #);
    SELECT k0, sum(c) FROM (SELECT who, {key} AS k0, {within} AS c FROM t GROUP BY ALL)
        GROUP BY 1 {occupied};
    SELECT k0, count(*) FROM (SELECT DISTINCT who, {key} AS k0 FROM t) GROUP BY 1 {occupied};
    SELECT count(*) FROM (SELECT who, a FROM t WHERE # UNION SELECT who, v FROM orders);
    SELECT (SELECT {within} FROM t WHERE t.who = o.who AND #) AS k0, count(*) FROM orders o
        GROUP BY 1 {occupied};
    SELECT count(*) FROM t WHERE b IN (SELECT v FROM orders o WHERE o.who = t.who) OR #;
    SELECT count(*) FROM t WHERE b NOT IN (SELECT v FROM orders o WHERE o.who = t.who);
    SELECT count(*) FROM orders WHERE who IN (SELECT who FROM t WHERE #);
    SELECT count(*) FROM orders WHERE who NOT IN (SELECT who FROM t
        GROUP BY 1 HAVING {sum} > 2.0137);
    SELECT plan AS k0, count(*), sum(a), avg(v) FROM (SELECT who, v, plan FROM orders)
        FULL JOIN t USING (who) WHERE # OR a IS NULL GROUP BY 1 {occupied};
    SELECT o.plan AS k0, count(t.n), count(*) FROM orders o LEFT JOIN t ON t.who = o.who AND a > v
        GROUP BY 1 {occupied};
    SELECT count(*), sum(u.a - t.a) FROM t JOIN t u ON u.who = t.who AND u.n > t.n"""
WITHIN = """count(*); count(<any>); count(DISTINCT <any>); coalesce(count_if(#), 0); sum(<int>);
    sum(price);
    sum(<bool>); min(<any>); max(<any>); avg(<int>); median(<int>); bool_and(#); bool_or(<bool>);
    first(<any> ORDER BY n); last(<any> ORDER BY n); arg_max(<any>, n); arg_min(<any>, n);
    sum(<int>) FILTER (WHERE #); max(<int>) - min(<int>); var_pop(<int>);
    any_value(<any> ORDER BY n);
    first(<any> ORDER BY n) FILTER (WHERE #); max(DISTINCT <int>); coalesce(sum(<int>), 0)"""
WINDOWS = """row_number(); rank(); dense_rank(); percent_rank(); cume_dist(); ntile(2); lag(<any>);
    lead(<int>, 1, <int>); lag(<int>, 0); lead(<text>, 2, 'none'); first_value(<any>);
    last_value(<any>); count(*); count(<any>); sum(<int>); avg(<int>); min(<any>); max(<any>);
    sum(price) FILTER (WHERE #); count(*) FILTER (WHERE #)"""
FRAMES = """; ; ROWS 1 PRECEDING; ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING; ROWS CURRENT ROW;
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING;
    RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"""
