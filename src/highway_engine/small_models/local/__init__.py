"""The built-in model: one process per model and user, shared by every worker on the host."""
