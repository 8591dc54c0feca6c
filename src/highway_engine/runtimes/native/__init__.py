"""The runtime that needs only PostgreSQL.

worker      claims runs, keeps a bounded number of them in memory, and drains
heartbeat   shows that the worker lives, and frees the runs of those that do not
resident    one claimed run: decides each outcome, logs it, and feeds it to the workflow
journal     that run's entries on their way to the log
attempts    its steps; `agenda` holds its messages, waits and timers
execution   the workflow's code, as a pure function of the outcomes that it is fed
history     what a log says so far, and replaying it
"""
