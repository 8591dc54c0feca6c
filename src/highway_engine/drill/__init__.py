"""Breaks a scratch installation on purpose, and counts what its users would have noticed.

plan          the faults that a seed stands for
site          the processes and the database, and how each fault is done to them
peers         the scripted model and the booking service
conversation  one customer, who books through the public API
audit         what a finished conversation's log shows
report        the counts
run           all of it together
"""

from highway_engine.drill.plan import Kind
from highway_engine.drill.report import Report, Violation
from highway_engine.drill.run import Drill, Options

__all__ = ["Drill", "Kind", "Options", "Report", "Violation"]
