"""Random scalar SQL, and a table of awkward values in every stored type to run it on."""

import random
import re
from pathlib import Path

from support import Database, build, curator_of, engine_of

from dpsql import QueryRefused
from dpsql.dialects.duckdb import sql
from dpsql.frontend.constants import Constants
from dpsql.frontend.rows import Rows
from dpsql.frontend.scalars import Scalars
from dpsql.frontend.statement import parse
from dpsql.plan.expr import Expr
from dpsql.sandbox import Rejected

_WHOLE = "0|1|-1|2|7|-13|100"
_REAL = f"{_WHOLE}|0.5|-2.5|0.05|19.99"
_FLOATS = f"{_REAL}|-0.0|nan|-nan|inf|-inf|3.4e38|-3.4e38|1e-45|2147483647.6|9223372036854775807"
_TIMES = "2020-02-29 23:59:59.999999|1970-01-01|1969-12-31 12:00:00|2021-10-31 02:30:00|2023-01-31"
_ENDLESS = f"{_TIMES}|infinity|-infinity"
_AGES = (
    f"{_ENDLESS}|0001-01-01 (BC)|290309-12-22 (BC) 00:00:00|294247-01-10 04:00:54.775806|"
    "49999-12-31|49999-01-02 (BC)|9999-12-31"
)
_NEAR_MISSES = (
    "|a|Ab|ab |héllo|a,b,,c|%_\\|12|-7| 1.5 |1e400|1e38|-1e-400|0x1F|1_0|nan|-inf|t|"
    "2020-01-31|2020-02-30|5881580-07-10|294247-01-10 04:00:54.775807|epoch|infinity|"
    "2020-01-01 10:00:00+02|2020-01-01 00:00:00 Mars/Base|2020-01-01 24:00:00|10:61|"
    "294247-01-10 04:00:54-23:59|290309-12-22 (BC) 00:00:00+23|2020-01-01T01:02:03Z|"
    "294247-01-10 04:00:54 America/Adak|290309-12-22 (BC) 00:00:00 Asia/Tokyo|"
    "2020-01-01 00:00:00 CET|99999999999-01-01|1e2147483648|0.5e-2147483649|9999-53-7"
)
_TEXTS = [
    *_NEAR_MISSES.split("|"),
    *["9" * 38, "9" * 39, "-" + str(2**127), str(2**63), "9" * 18 + ".5", "." + "9" * 60],
    *[
        "İßǅﬃ",
        "e\u0301\u0301",
        "\u0301",
        "👩‍👩‍👧🇩🇰",
        "\U0010ffff",
        "\ufeff\u202e",
        "\r\n",
        "a\0b",
        "\0",
    ],
]


def _signed(bits: int) -> str:
    return f"{_WHOLE}|{2 ** (bits - 1) - 1}|{-(2 ** (bits - 1))}|{2 ** (bits // 2)}"


def _decimal(width: int, scale: int) -> str:
    most = "9" * (width - scale) + "." + "9" * scale
    return f"{_REAL}|{most}|-{most}|{10.0**-scale}"


# Each column's stored type, its type in the schema, and its values.
STORED = {
    "i8": ("TINYINT", "integer", _signed(8)),
    "i16": ("SMALLINT", "integer", _signed(16)),
    "i32": ("INTEGER", "integer", _signed(32)),
    "i64": ("BIGINT", "integer", _signed(64)),
    "i128": ("HUGEINT", "integer", f"{_signed(128)}|{10**38 - 1}|{1 - 10**38}"),
    **{
        f"u{bits}": (name, "integer", f"0|1|2|7|100|{2**bits - 1}")
        for bits, name in {8: "UTINYINT", 16: "USMALLINT", 32: "UINTEGER", 64: "UBIGINT"}.items()
    },
    **{
        f"d{width}_{scale}": (f"DECIMAL({width},{scale})", "decimal", _decimal(width, scale))
        for width, scale in [
            (4, 1),
            (4, 4),
            (15, 2),
            (18, 0),
            (18, 18),
            (38, 0),
            (38, 10),
            (38, 38),
        ]
    },
    "f32": ("FLOAT", "float", _FLOATS),
    "f64": ("DOUBLE", "float", f"{_FLOATS}|1.7976931348623157e308|-1e308|5e-324|1e38|1.7e38"),
    "flag": ("BOOLEAN", "boolean", "true|false"),
    "words": ("VARCHAR", "text", _TEXTS),
    "nocase": ("VARCHAR COLLATE NOCASE", "text", _TEXTS),
    "noaccent": ("VARCHAR COLLATE NOACCENT", "text", _TEXTS),
    "german": ("VARCHAR COLLATE de", "text", _TEXTS),
    "mood": ("ENUM('12', 'a', 'b')", "text", "12|a|b"),
    "id": ("UUID", "text", f"{'0' * 32}|{'f' * 32}"),
    "born": ("DATE", "date", f"{_AGES}|5881580-07-10|5877642-06-25 (BC)"),
    "ts": ("TIMESTAMP", "timestamp", _AGES),
    "tz": ("TIMESTAMPTZ", "timestamp", _AGES),
    "ts_s": ("TIMESTAMP_S", "timestamp", _AGES),
    "ts_ms": ("TIMESTAMP_MS", "timestamp", _AGES),
    "ts_ns": ("TIMESTAMP_NS", "timestamp", f"{_ENDLESS}|1677-09-22|2262-04-11 23:47:16.854775806"),
}


def literals(stored: str, values: str | list[str]) -> list[str]:
    """Return NULL and a column's values, as SQL of its stored type."""
    texts = values.split("|") if isinstance(values, str) else values
    quoted = ["NULL", *("'" + text.replace("\0", "' || chr(0) || '") + "'" for text in texts)]
    return [f"TRY_CAST({text} AS {stored.split(' COLLATE')[0]})" for text in quoted]


def hostile_database(folder: Path, rows: int, seed: int = 0) -> Database:
    """Make the table `t`. Each column goes through its values, and NULL, in an order of its own."""
    rng, columns = random.Random(seed), []
    for stored, _, values in STORED.values():
        each = literals(stored, values)
        chosen = rng.sample(each, len(each)) * rows
        columns.append(rng.sample(chosen[:rows], rows))
    listed = ", ".join(
        f"({i}, {', '.join(row)})" for i, row in enumerate(zip(*columns, strict=True))
    )
    stored = ", ".join(f"{name} {column[0]}" for name, column in STORED.items())
    declared = ", ".join(f"{name}: {{type: {column[1]}}}" for name, column in STORED.items())
    return build(
        folder,
        f"SET TimeZone = 'UTC'; CREATE TABLE t (n INT, {stored}); INSERT INTO t VALUES {listed}",
        f"t: {{privacy_unit: row, columns: {{n: {{type: integer}}, {declared}}}}}",
    )


def _each(template: str, names: str) -> str:
    return ";".join(template.replace("#", name) for name in names.split())


# A grammar. Choices are parted by semicolons, and <x> stands for a choice of x.
FORMS = {
    "int": "(<int> + <int>);(<int> - <int>);(<int> * <int>);(<int> // <int>);(<int> % <int>);"
    "(- <int>);abs(<int>);sign(<num>);round(<int>, <digits>);trunc(<int>);<any>::<int type>;"
    "(<int> & <int>);(<int> | <int>);xor(<int>, <int>);(~ <int>);(<int> >> <digits>);"
    "(<int> << <digits>);length(<text>);strlen(<text>);ascii(<text>);unicode(<text>);"
    "strpos(<text>, <text>);date_part('<part>', <time>);date_part('<unit>', <gap>);year(<time>);"
    "date_diff('<unit>', <time>, <time>);date_sub('<unit>', <time>, <time>);(<date> - <date>);"
    "epoch_ms(<time>);epoch_us(<time>);days_in_month(<time>);coalesce(<int>, <int>);"
    "least(<int>, <int>);nullif(<int>, <int>);if(<bool>, <int>, <int>)",
    "num": "<int>;(<num> + <num>);(<num> - <num>);(<num> * <num>);(<num> * <num> + <num>);"
    "(<num> / <num>);(<num> // <num>);(<num> % <num>);(- <num>);round(<num>, <digits>);"
    "trunc(<num>, <digits>);pow(<num>, <num>);atan2(<num>, <num>);log(<num>, <num>);"
    "<any>::<real type>;<num>::<real type>;epoch(<time>);epoch(<gap>);greatest(<num>, <num>);"
    "coalesce(<num>, <num>);CASE WHEN <bool> THEN <num> WHEN <bool> THEN <num> ELSE <num> END;"
    "CASE <num> WHEN <num> THEN <num> END;<real function>(<num>);"
    + _each("#(<num>)", "abs floor ceil round trunc"),
    "text": "<any>::TEXT;(<text> || <any>);concat(<any>, <any>);concat_ws('-', <text>, <text>);"
    "<text function>(<text>);trim(<text>, <text>);rtrim(<text>, <word>);left(<text>, <int>);"
    "right(<text>, <int>);substring(<text>, <int>);substring(<text>, <int>, <int>);"
    "(<text>)[<int>];(<text>)[(<int>):(<int>)];(<text>)[:(<int>)];lpad(<text>, <digits>, <word>);"
    "rpad(<text>, 9, <word>);split_part(<text>, <text>, <int>);string_split(<text>, <word>)[<int>];"
    "replace(<text>, <word>, <word>);translate(<text>, <word>, <word>);repeat(<text>, <digits>);"
    "regexp_extract(<text>, <regexp>);regexp_extract(<text>, <regexp>, <digits>);"
    "regexp_replace(<text>, <regexp>, <rewrite>);regexp_replace(<text>, <regexp>, <rewrite>, 'g');"
    "dayname(<time>);monthname(<time>);strftime(<time>, <format>);coalesce(<text>, <text>);"
    "least(<text>, <text>);if(<bool>, <text>, <text>)",
    "date": "<text>::DATE;<time>::DATE;(<date> + <int>::INT);(<date> - <digits>);last_day(<time>);"
    "make_date(<int>, <int>, <int>);make_date(year(<date>), month(<date>), 28);"
    "time_bucket(<interval>, <date>);greatest(<date>, <date>)",
    "time": "<date>;<text>::TIMESTAMP;<time>::TIMESTAMP;date_trunc('<unit>', <time>);"
    "(<time> + <interval>);(<time> - <interval> * <int>);(<time> + to_days(<int>::INT));"
    "(<time> - INTERVAL (<int>) HOUR);time_bucket(<interval>, <time>);strptime(<text>, <format>);"
    "time_bucket(<interval>, <time>, TIMESTAMP '2001-02-03 04:00:00');epoch_ms(<int>);"
    "to_timestamp(<num>)::TIMESTAMP;make_timestamp(<int>);coalesce(<time>, <time>);"
    "<text>::TIMESTAMPTZ::TIMESTAMP;(<time>::TIMESTAMPTZ AT TIME ZONE <zone>);"
    "timezone(<zone>, <time>::TIMESTAMP)::TIMESTAMP",
    "gap": "(<time>::TIMESTAMP - <time>);age(<time>, <time>)",
    "bool": "(<num> <compare> <num>);(<int> <compare> <int>);(<text> <compare> <text>);"
    "(<time> <compare> <time>);(<date> <compare> <time>);(<text> = <any>);(NOT <bool>);"
    "(<gap> <compare> <interval>);(<bool> AND <bool>);(<bool> OR <bool>);(<any> IS NULL);"
    "(<num> BETWEEN <num> AND <num>);(<num> IN (<num>, <num>));(<text> NOT IN (<word>, <text>));"
    "(<num> IS DISTINCT FROM <num>);(<bool> IS NOT TRUE);<any>::BOOLEAN;(<text> LIKE <like>);"
    "(<text> NOT ILIKE <like>);(<text> LIKE <like> ESCAPE '!');(<text> ~ <regexp>);"
    "(<text> ~* <regexp>);(<text> SIMILAR TO <regexp>);(<text> GLOB <glob>);isfinite(<time>);"
    "(<time>::TIME <compare> '10:30');"
    + _each("#(<text>, <text>)", "contains starts_with ends_with")
    + ";"
    + _each("#(<num>)", "isnan isinf isfinite"),
    "any": "<int>;<num>;<text>;<time>;<bool>",
}
WORDS = {
    "compare": "=;<>;<;<=;>;>=",
    "digits": "0;1;2;3;-1;-2;18;-18;40",
    "int type": "TINYINT;SMALLINT;INT;BIGINT;HUGEINT;UTINYINT;UINTEGER;UBIGINT",
    "real type": "FLOAT;DOUBLE;DECIMAL;DECIMAL(4,1);DECIMAL(18,0);DECIMAL(38,0);DECIMAL(38,30)",
    "real function": "sqrt;cbrt;exp;ln;log10;log2;sin;cos;tan;cot;asin;acos;atan;sinh;cosh;tanh;"
    "degrees;radians;even",
    "text function": "lower;upper;reverse;strip_accents;nfc_normalize;trim;ltrim;md5;sha256",
    "unit": "microsecond;millisecond;second;minute;hour;day;week;month;quarter;year;decade;century",
    "part": "<unit>;<unit>;dow;isodow;doy;isoyear;yearweek",
    "interval": "INTERVAL 1 DAY;INTERVAL 7 DAY;INTERVAL 5 MONTH;INTERVAL '90 minutes';"
    "INTERVAL '-1 year';INTERVAL 9999 YEAR;INTERVAL 1 MICROSECOND;INTERVAL '1 month -31 days'",
    "zone": "'UTC';'Europe/Paris';'America/St_Johns';'Mars/Base'",
    "word": "'';'a';'ab';',';'é';'''';'👧';'12'",
    "like": "'a%';'%b';'%l%o';'_';'%a_';'';'%';'a!%';'!';'%\\';'É%';'AB'",
    "glob": "'a*';'?';'*l?o';'[a-c]*';'[!a]*';'[';'\\'",
    "regexp": "'a';'';'(a)|(b)';'^.';'\\d+';'(.)(.)?';'(';'\\pL*';'\\b';'\\C';'[^a]{2,3}';'x*'",
    "rewrite": "'';'x';'\\0\\0';'\\1';'\\3';'\\';'é'",
    "format": "'%Y-%m';'%Y-%m-%d';'%y%j';'%G-%V-%u';'%a %-d %B';'%Y %U %w';'%I %p';'%f';'%Y%W';''",
}
HOSTILE_LEAVES = {
    "int": "i8;i16;i32;i64;i128;u8;u16;u32;u64;i8;i32;i64;0;1;-1;3;10;2147483647;-2147483648;"
    f"9223372036854775807;-9223372036854775808;{10**38 - 1};NULL::INT",
    "num": "<int>;<int>;d4_1;d4_4;d15_2;d15_2;d18_0;d18_18;d38_0;d38_10;d38_38;f32;f64;f64;0.5;"
    "-0.05;1e308;2.5e0;'nan'::DOUBLE;'-inf'::FLOAT;0.999999999999999999;99999999999999999.5",
    "text": "words;words;words;nocase;noaccent;german;mood;id;<word>",
    "date": "born;born;born;DATE '2020-02-29';DATE '5881580-07-10';'infinity'::DATE",
    "time": "born;ts;ts;tz;ts_s;ts_ms;ts_ns;TIMESTAMP '2020-02-29 12:00:00';'-infinity'::TIMESTAMP",
    "bool": "flag;flag;true;NULL::BOOLEAN",
}


def expression(rng: random.Random, kind: str, depth: int, leaves: dict[str, str]) -> str:
    if kind in WORDS:
        choices = WORDS[kind]
    elif kind in leaves and (depth <= 0 or rng.random() < 0.15):
        choices = leaves[kind]
    else:
        choices, depth = FORMS[kind], depth - (kind != "any")

    def fill(slot: re.Match) -> str:
        text = expression(rng, slot[1], depth, leaves)
        return f"({text})" if text.startswith("-") else text

    return re.sub(r"<([a-z][a-z ]+)>", fill, rng.choice(choices.split(";")))


# Everyday values within declared bounds, for which DuckDB's own answer is the reference.
BOUNDED = {
    "a": ("INTEGER", "integer, lower: -5, upper: 20", "-5 + n % 26"),
    "b": ("BIGINT", "integer, lower: 1, upper: 7, nullable: false", "1 + n % 7"),
    "price": ("DECIMAL(15,2)", "decimal, lower: 0, upper: 99.5", "n * 37 % 200 / 2"),
    "rate": ("DECIMAL(4,3)", "decimal, lower: -0.1, upper: 0.3", "(n % 9 - 2) / 20"),
    "x": ("DOUBLE", "float, lower: 0.3, upper: 2.3", "(3 + n % 21) / 10"),
    "y": ("FLOAT", "float, lower: -0.7, upper: 0.7", "(n % 15 - 7) / 10"),
    "word": (
        "VARCHAR",
        "text, values: [ab, 'A,b', héllo, '12']",
        "['ab', 'A,b', 'héllo', '12'][1 + n % 4]",
    ),
    "flag": ("BOOLEAN", "boolean", "n % 3 = 0"),
    "born": (
        "DATE",
        "date, lower: 2019-12-30, upper: 2021-01-31",
        "DATE '2019-12-30' + (n * 199 % 399)::INT",
    ),
    "seen": (
        "TIMESTAMP",
        "timestamp, lower: 2020-02-28 06:30:00, upper: 2020-03-31 18:30:00",
        "TIMESTAMP '2020-02-28 06:30:00' + INTERVAL (n * 13 % 61 * 13) HOUR",
    ),
}
BOUNDED_LEAVES = {
    "int": "a;a;b;b;2;-3;10",
    "num": "a;price;price;rate;x;x;y;0.1;-2.5;0.1e0;100",
    "text": "word;word;word;<word>",
    "date": "born;born;born;DATE '2020-02-29'",
    "time": "born;seen;seen;TIMESTAMP '2020-03-15 12:00:00'",
    "bool": "flag",
}


def bounded_database(folder: Path) -> Database:
    """Make the table `t`, whose rows reach every bound. Each nullable column has NULLs."""
    stored = ", ".join(
        f"CASE WHEN {name == 'b'} OR n % 41 <> {30 + i} THEN ({value})::{to} END AS {name}"
        for i, (name, (to, _, value)) in enumerate(BOUNDED.items())
    )
    declared = ", ".join(f"{name}: {{type: {column[1]}}}" for name, column in BOUNDED.items())
    return build(
        folder,
        f"CREATE TABLE t AS SELECT n, {stored} FROM range(400) r(n)",
        f"t: {{privacy_unit: row, columns: {{n: {{type: integer}}, {declared}}}}}",
    )


class Bench:
    """Lowers scalar SQL on the table `t`, and runs it on the rows with no noise."""

    def __init__(self, database: Database) -> None:
        self.session = session = database.connect()
        self.rows = Rows.of(curator_of(session).catalog.scans["t"], session.schema.tables["t"])
        self.sandbox, self._engine = session._database.opened.sandbox, engine_of(session)
        self._constants = Constants(self.sandbox)

    def lower(self, text: str) -> Expr | None:
        """Return None for what a query would be refused for."""
        try:
            self.sandbox.describe(f"SELECT {text} FROM t")
            statement = parse(f"SELECT {text}")
            scalars = Scalars(statement, self._constants, self._column)
            lowered = scalars.lower(statement.tree.expressions[0])
            if "reg" in sql(lowered) or "strptime" in text:
                self.session.explain(f"SELECT count({text}) FROM t")
        except (QueryRefused, Rejected):
            return None
        return lowered

    def select(self, items: str, where: str = "true") -> list[tuple]:
        named = ", ".join(f"{sql(field.expr)} AS {field.name}" for field in self.rows.fields)
        return self.run(f"SELECT {items} FROM (SELECT *, {named} FROM t) WHERE {where} ORDER BY n")

    def _column(self, node) -> Expr | None:
        fields = {field.name: field.expr for field in self.rows.fields}
        return fields[node.name] if node.key == "column" else None

    def run(self, query: str) -> list[tuple]:
        with self._engine._connection.cursor() as cursor:
            return cursor.execute(query).fetchall()

    def drawn(self, seed: int, count: int, leaves: dict[str, str], kinds: str, depth: int = 2):
        """Yield `count` accepted expressions, each as text and lowered."""
        rng = random.Random(seed)
        while count:
            text = expression(rng, rng.choice(kinds.split()), rng.randint(1, depth), leaves)
            # A collation for a language is not known to the plan, so it cannot refuse this mix.
            mixed = "german" in text and re.search("nocase|noaccent", text)
            if not mixed and (lowered := self.lower(text)):
                count -= 1
                yield text, lowered
