"""The runtime that needs only PostgreSQL.

worker      claims runs, keeps a bounded number of them in memory, and drains
resident    one claimed run: decides each outcome, logs it, and feeds it to the workflow
journal     that run's events on their way to the log
attempts    its steps
history     what a log says so far, and replaying it
"""
