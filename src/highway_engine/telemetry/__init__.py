"""Logs, metrics and traces. None of them contains users' text."""
