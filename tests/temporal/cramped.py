"""Imported by a worker, this lowers the limit on a history so that a test can reach it."""

from highway_engine.runtimes.temporal import coordinator

coordinator.MAX_HISTORY_EVENTS = 200
