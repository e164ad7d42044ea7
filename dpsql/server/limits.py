"""What one client may take of the server. Each field is an option of `dpsql serve`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    max_connections: int
    max_failed_logins: int
    login_timeout: float
    idle_timeout: float
    query_timeout: float
    max_message_bytes: int
    max_result_rows: int
    max_result_bytes: int
    max_prepared: int
    max_cursors: int
