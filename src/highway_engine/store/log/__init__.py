"""Writing, reading and following the runs' logs."""
