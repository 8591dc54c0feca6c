"""Connections to PostgreSQL, and ways to use them that know no table."""
