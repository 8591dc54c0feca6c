"""The two runtimes, which execute runs: `native` on PostgreSQL alone, `temporal` on a cluster.

Each implements `core.runtime.Runtime`. Neither imports the other, and both are built from `shared`,
whose `Execution` is the only implementation of `core.driver.Driver`.

Each has its own journal, which writes a run's events to its log, because they fence differently.
A native worker owns the run, and each append carries its fencing token. On Temporal nobody owns it,
and an activity may run twice, so each batch of events has a number that the log accepts only once.
"""
