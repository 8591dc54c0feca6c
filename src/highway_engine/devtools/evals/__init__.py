"""Scores an agent's calls in scripted conversations. See `docs/guides/evaluation.md`."""
