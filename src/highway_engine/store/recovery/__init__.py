"""Going on after a failover, a broken connection or a restore."""
