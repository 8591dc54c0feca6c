"""The runtime that needs only PostgreSQL.

worker        claims runs, keeps a bounded number of them in memory, and drains at shutdown
active_run    one claimed run: replays it, feeds it outcomes, and parks or ends it
journal       writes that run's events to its log
attempts      starts, retries and stops its steps; `kept_results` are those that a fork reuses
history       reads a log, and replays the workflow through it
"""
