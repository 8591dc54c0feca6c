"""Breaks scratch installations on purpose, and counts what their users would have noticed.

sites         several sites at once, with one report
run           one site's customers and faults together
plan          the faults that a seed stands for
faults        how each is done, and how soon the engine must get over it
site          an API, workers and a database, made of `processes`, `postgres`, `proxy` and `clocks`
services      the scripted model and the booking service
customer      one customer, who books through the public API
shared_state  what the faults and the customers tell each other
audit         what a finished conversation's log shows
report        the counts
"""

from highway_engine.devtools.drill.plan import Kind
from highway_engine.devtools.drill.report import Report, Violation
from highway_engine.devtools.drill.run import Options
from highway_engine.devtools.drill.sites import run_drill

__all__ = ["Kind", "Options", "Report", "Violation", "run_drill"]
