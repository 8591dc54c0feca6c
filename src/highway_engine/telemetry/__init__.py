"""Logs, metrics and traces. None holds users' text. See `docs/operations.md`."""
