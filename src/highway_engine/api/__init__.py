"""The HTTP API. It holds no SQL and no workflow logic."""
