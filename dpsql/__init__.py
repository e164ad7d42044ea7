"""Ordinary SQL in, differentially private answers out."""

from importlib import import_module
from typing import TYPE_CHECKING

from dpsql.errors import (
    BudgetExhausted,
    DataError,
    Error,
    QueryCancelled,
    QueryRefused,
    SchemaError,
)

if TYPE_CHECKING:
    from dpsql.explanation import Explanation
    from dpsql.result import Result
    from dpsql.session import Session, connect

__all__ = [
    "BudgetExhausted",
    "DataError",
    "Error",
    "Explanation",
    "QueryCancelled",
    "QueryRefused",
    "Result",
    "SchemaError",
    "Session",
    "connect",
]

# Imported on first use, so that `dpsql --help` does not wait for DuckDB, numpy and sqlglot.
_LAZY = {
    "Explanation": "explanation",
    "Result": "result",
    "Session": "session",
    "connect": "session",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'dpsql' has no attribute {name!r}")
    return getattr(import_module(f"dpsql.{_LAZY[name]}"), name)
