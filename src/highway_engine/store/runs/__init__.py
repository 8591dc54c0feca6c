"""Finding runs, and what can be done to one from outside."""
