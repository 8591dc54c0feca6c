"""Plays scripted conversations to an agent and scores its calls. See `docs/evaluation.md`."""
