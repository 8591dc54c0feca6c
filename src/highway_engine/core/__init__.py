"""The types and rules that all packages share. No I/O, threads or environment variables."""
