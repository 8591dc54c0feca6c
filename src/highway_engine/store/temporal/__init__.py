"""The tables that only the Temporal runtime uses."""
