"""Tool calling for a model that cannot do it alone. `docs/models.md` explains the steps."""
