"""A real PostgreSQL server in a folder, shared by every process that names the folder."""

from highway_engine.store.embedded.cluster import postgres_program
from highway_engine.store.embedded.lifetime import embedded_database, postmaster_pid

__all__ = ["embedded_database", "postgres_program", "postmaster_pid"]
