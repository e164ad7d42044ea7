"""A server for PostgreSQL's protocol. Each connection is one analyst's fork of a session."""
