"""The compiled tree, and how it runs."""
