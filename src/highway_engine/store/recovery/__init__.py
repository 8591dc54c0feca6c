"""Recovering from a failover, a broken connection or a restore."""
