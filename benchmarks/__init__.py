"""Benchmarks. `python -m benchmarks --help` lists them. See `docs/internals/performance.md`."""
