"""The runtime in which a Temporal cluster keeps the order, the timers and the failover.

In a worker:

runtime         polls the task queue of the `cluster`; `runner` observes each activation
relay           signals each workflow with the events that others have added to its run's log
activities      a workflow's access to the store; `step_slots` shares them among tenants
attempt_runner  makes one attempt at a step, inside an activity
permits         holds back an attempt until there is room under its step's limits
recorder        writes the workflow's batches to the log
codec           keeps large values in the store; `wire` defines all that Temporal stores

In the workflow, which Temporal replays:

entity          the workflow class, with its signal, update and query handlers
coordinator     feeds outcomes to the shared `Execution`
attempts        starts an activity for each attempt; `calls` packs the function and its arguments
journal         batches the workflow's events, for activities to write to the log
scheduler       decides whether an activity may be local, and keeps the workflow's clock
"""
