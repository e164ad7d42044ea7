"""A grammar of whole queries, on top of the scalars of `expressions` and the joins of `crowds`.

Keys are named k0, k1 and so on. Whatever reads a grouped result drops its empty public groups
first, and compares noisy values only with numbers that they cannot tie with.
"""

import re
from dataclasses import dataclass
from random import Random

import crowds
from crowds import one
from expressions import BOUNDED, BOUNDED_LEAVES, FORMS, HOSTILE_LEAVES, expression

from fuzz import forms
from fuzz.databases import CLIPPED
from fuzz.mutations import mutated

OCCUPIED = "HAVING count(*) > 0"
KINDS = ("int", "num", "text", "date", "time", "bool")

_HOSTILE = {
    kind: re.sub(r"\bborn\b", "era", f"{leaves};{BOUNDED_LEAVES[kind]}")
    for kind, leaves in HOSTILE_LEAVES.items()
}
_CROWD = {
    "int": "v;v;v;2;-3",
    "num": "v;x;x;0.5",
    "text": "town;plan;plan;<word>",
    "date": "(DATE '2020-02-27' + v)",
    "time": "(TIMESTAMP '2020-02-28 22:00:00' + INTERVAL (v) HOUR)",
    "bool": "(v > 0);(plan = 'paid')",
}


@dataclass(frozen=True)
class Query:
    sql: str
    ordered: bool = False  # whether its ORDER BY leaves no ties
    comparable: bool = True  # false where empty public groups may reach an outer query


@dataclass
class _Writer:
    random: Random
    by_row: bool
    mistype: float  # how often a scalar is of another kind than its place asks for
    leaves = BOUNDED_LEAVES

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def scalar(self, kind: str, depth: int = 0) -> str:
        if kind in FORMS and self.chance(self.mistype):
            kind = self.random.choice(KINDS)
        kind = self.random.choice(KINDS) if kind == "any" else kind
        if depth > 0 and kind in KINDS and self.chance(0.25):
            return f"({self.form(forms.SPELLINGS[kind], depth - 1)})"
        text = expression(self.random, kind, depth, self.leaves)
        return f"({text})" if text.startswith("-") else text

    def form(self, options: str, depth: int = 0) -> str:
        text = " ".join(one(self.random, options).split())
        text = re.sub(r"<([a-z]+)>", lambda slot: self.scalar(slot[1], depth), text)
        return re.sub("#", lambda _: self.form(forms.FILTERS), text)

    def condition(self) -> str:
        if self.chance(0.2):
            return self.form("# AND #; # AND #; (# OR #); NOT (# AND #); NOT (# OR #)")
        return self.form(forms.FILTERS) if self.chance(0.5) else self.scalar("bool", self.depth())

    def depth(self) -> int:
        return self.random.choice([1, 1, 1, 2, 2, 3])

    def source(self) -> str:
        """Choose the rows, and with them the columns that scalars are made of."""
        self.leaves = BOUNDED_LEAVES
        if self.chance(0.12):
            self.leaves = _CROWD
            return crowds.relation(self.random, self.random.choice([0, 0, 1, 1, 1, 2])).sql
        if self.chance(0.3):
            self.leaves = _HOSTILE
            return "t"
        return self.form(
            forms.FROM_PEOPLE if not self.by_row and self.chance(0.12) else forms.FROM_T
        )

    def key(self) -> str:
        if self.leaves is _CROWD:
            return self.form("plan; town; v; x; <bool>")
        if self.chance(0.4):
            return self.form(forms.KEYS)
        return self.scalar("any", self.depth() - self.chance(0.2))

    def argument(self) -> str:
        if self.leaves is _HOSTILE or self.chance(0.1):
            return f"least(greatest({self.scalar('num', self.depth() - 1)}, -5), 9)"
        return self.scalar("num", self.depth()) if self.chance(0.25) else self.form(forms.ARGUMENTS)

    def aggregate(self) -> str:
        roll = self.random.random()
        if roll < 0.3:
            call = self.form("count(*); count(*); count(<any>); count_if(#); count(1); count()")
        elif roll < 0.85:
            name = self.form(
                "sum; sum; sum; fsum; avg; avg; mean; var; var_pop; stddev; stddev_pop"
            )
            wild = self.leaves is _HOSTILE and self.chance(0.3)
            call = f"{name}({self.random.choice([*CLIPPED]) if wild else self.argument()})"
        elif roll < 0.9:
            call = f"count(DISTINCT {self.scalar('any', self.chance(0.3))})"
        elif roll < 0.95:
            name = self.form(
                """covar_pop; covar_samp; corr; regr_slope; regr_intercept; regr_r2; regr_avgx;
                regr_avgy"""
            )
            call = f"{name}({self.argument()}, {self.argument()})"
        else:
            call = self.quantile()
        return call + f" FILTER (WHERE {self.condition()})" * self.chance(0.12)

    def quantile(self) -> str:
        # Mostly of few values, since a histogram of 160,000 bins in each group is slow.
        few = "v; v; v > 0" if self.leaves is _CROWD else "a; a; b; rate; born; flag; a * b; -a"
        call = self.form(
            """median({}); min({}); max({}); quantile_cont({}, 0.3); quantile_disc({}, 0.75);
            quantile({}, 0.5); quantile_cont({}, [0, 0.25, 1]); quantile_disc({}, -0.2);
            percentile_cont(0.9) WITHIN GROUP (ORDER BY {}); min(DISTINCT {});
            percentile_disc(0.25) WITHIN GROUP (ORDER BY {} DESC)"""
        )
        return call.format(self.argument() if self.chance(0.1) else self.form(few))

    def where(self, source: str) -> str:
        conditions = [self.condition()] * self.chance(0.55)
        if self.chance(0.06) and "days" not in source:
            conditions.append(self.form(forms.SUBQUERIES))
        return f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def grouping(self, keys: list[str]) -> tuple[str, list[str]]:
        """Return a GROUP BY, and the columns that tell its totals from its NULL groups."""
        names = [
            self.random.choice([key, f"k{i}", f"k{i}"] if re.search("[a-z]", key) else [f"k{i}"])
            for i, key in enumerate(keys)
        ]
        listed, first, last = ", ".join(names), names[0], names[-1]
        if self.chance(0.85):
            positions = ", ".join(str(i + 1) for i in range(len(keys)))
            return f" GROUP BY {self.random.choice([listed, positions, 'ALL'])}", []
        sets = [f"ROLLUP ({listed})", f"CUBE ({listed})", f"{first}, ROLLUP ({last})"]
        sets.append(f"GROUPING SETS (({first}), ({last}), ())")
        return f" GROUP BY {self.random.choice(sets)}", [f"grouping({listed})"]

    def select(self, inner: bool = False) -> Query:
        """Return one aggregation. An `inner` one has a count m0, a number m1 and no empty group."""
        source = self.source()
        keys = [self.key() for _ in range(self.random.choice([0, 0, 1, 1, 1, 1, 2]))]
        group, totals = self.grouping(keys) if keys else ("", [])
        items = [f"{key} AS k{i}" for i, key in enumerate([*keys, *totals])]
        order = [
            f"k{i}{self.form(';; DESC; NULLS FIRST').join(' ' * 2)}" for i in range(len(items))
        ]
        if inner:
            number = "v" if self.leaves is _CROWD else "a; b; price; x"  # a public x is NaN
            items += ["count(*) AS m0", f"{self.form('sum; avg')}({self.form(number)}) AS m1"]
        else:
            items += [self.aggregate() for _ in range(self.random.choice([1, 1, 1, 2, 3]))]
        sql = f"SELECT {', '.join(items)} FROM {source}{self.where(source)}{group}"
        if keys and (inner or self.chance(0.2)):
            more = ";; AND count(*) <> 4; AND sum(<int>) > 0.5; AND avg(<num>) < 1.0137"
            sql += f" {OCCUPIED} {self.form(more) if self.leaves is not _HOSTILE else ''}"
            if self.chance(0.6):
                first = self.form(";; count(*) DESC,; count(*) % 3,")
                limit = self.form(";; LIMIT 3; LIMIT 2 OFFSET 1; LIMIT 50%")
                return Query(f"{sql} ORDER BY {first} {', '.join(order)} {limit}", ordered=True)
        return Query(sql)

    def filled(self, options: str) -> Query:
        order = self.form("; ; 'k',; a,; word DESC,; flag NULLS FIRST,")
        over = f"PARTITION BY who{self.form(';; , flag')} ORDER BY {order} n"
        while not re.search(rf"\b({'|'.join(BOUNDED)})\b(?!')", key := self.key()):
            pass  # DuckDB would take a constant key for the same constant elsewhere in the query
        sql = self.form(options).format(
            key=key,
            sum=f"sum({self.form(forms.ARGUMENTS)})",
            occupied=OCCUPIED,
            within=self.form(forms.WITHIN),
            window=f"{self.form(forms.WINDOWS)} OVER ({over} {self.form(forms.FRAMES)})",
        )
        return Query(sql)

    def query(self) -> Query:
        roll = self.random.random()
        if roll < 0.01:
            return Query(self.form(forms.PUBLIC))
        if roll < 0.04:
            source = self.source()
            return Query(f"SELECT DISTINCT {self.key()} AS k0 FROM {source}{self.where(source)}")
        if roll < 0.3:
            return self.filled(forms.NAMED if self.by_row or roll < 0.2 else forms.PERSONAL)
        if roll < 0.36:  # any scalar, above the noise
            keys, value = ", ".join(BOUNDED), self.scalar("any", self.depth())
            return Query(f"SELECT {value} AS k0 FROM t GROUP BY {keys} {OCCUPIED}")
        if roll < 0.87:
            return self.select()
        outer = self.form(forms.OUTER).format(
            self.select(inner=True).sql,
            self.select(inner=True).sql,
            above=self.form(forms.ABOVE),
            operation=self.form("UNION; INTERSECT; EXCEPT; EXCEPT ALL"),
            join=self.form("INNER; LEFT; FULL"),
        )
        return Query(outer)


def draw(random: Random, by_row: bool) -> Query:
    roll = random.random()
    query = _Writer(random, by_row, mistype=0.3 * (roll < 0.1)).query()
    if roll < 0.88:
        return query
    return Query(mutated(random, query.sql), comparable="HAVING" not in query.sql)
