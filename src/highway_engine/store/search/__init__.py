"""Conversations' titles and the full-text index, both derived from the logs."""
