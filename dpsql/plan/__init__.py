"""Frozen descriptions of what may run on private rows. Building one checks it."""
