"""Fuzz the SQL path: `python tests/fuzz --help`."""
