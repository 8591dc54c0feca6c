"""The runtime in which a Temporal cluster keeps the order, the timers and the failover.

In a worker:

runtime     polls the task queue of the `cluster`; `runner` notices workflows that are stuck
relay       tells each workflow what has been added to its run's log from outside
activities  all that a workflow does to the store; `stepping` makes an attempt at a step
probation   keeps apart the steps under which workers have died
codec       keeps large values in the store, and `wire` says what travels

In the workflow, which Temporal replays:

entity      the workflow's class, with the handlers for Temporal's own tools
coordinator   decides each outcome, and feeds it to the shared `Execution`
attempts    its steps, each attempt an activity; `calls` sends a function and its arguments
journal     its events on their way to the log
"""
