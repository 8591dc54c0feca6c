"""Tool calling for a model that cannot do it alone. See `docs/reference/models.md`."""
