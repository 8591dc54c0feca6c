"""A process that imports this goes on waiting on connections that have gone silent."""

from highway_engine.store.watchdog import Watchdog

Watchdog._overdue = lambda watchdog: {}
