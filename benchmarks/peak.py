"""Answer one query and print this process's peak memory in bytes. It imports only one side."""

import re
import sys
from pathlib import Path


def plain(database: str, sql: str) -> None:
    import duckdb

    duckdb.connect(database, read_only=True).execute(sql).fetchall()


def private(database: str, sql: str, schema: str, ledger: str, epsilon: str) -> None:
    import dpsql

    with dpsql.connect(database, schema, ledger=ledger) as session:
        session.query(sql, epsilon=epsilon, fresh=True)


if __name__ == "__main__":
    side, *arguments = sys.argv[1:]
    if side == "plain":
        plain(*arguments)
    else:
        private(*arguments)
    # Not getrusage, whose peak is inherited from the parent process.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(int(kibibytes) * 1024)
