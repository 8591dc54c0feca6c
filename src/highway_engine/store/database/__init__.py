"""Connections to PostgreSQL, and the ways of using them that the other packages share."""
