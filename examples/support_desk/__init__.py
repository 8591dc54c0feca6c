"""A support desk for signed-in customers. docs/guides/tutorial.md goes through it."""
