"""What every runtime is built from, so that a workflow means the same on each.

Running a workflow's code:

execution        the code, as a pure function of the outcomes that it is fed
loop             its deterministic event loop; `watchdog` interrupts code that never yields
dispatch         passes its requests to steps and `waits`, and chooses the next outcome
programs         finds the code of a run; `children` implements `ctx.child`
inputs           replay's check that a step's input is unchanged
code_errors      tells a bug in a deploy, which parks a run, from a failure

Running a step:

step_attempt     calls its function, in the `worker_loop` or in `threads`, and stops it
failures         decides between a retry, a final failure and an unknown outcome
at_most_once     keeps an unrepeatable step from running twice after a database failover

Being a worker:

heartbeat        shows that it is alive; `leases` decides which others are dead
crash_isolation  finds the run or step that kills workers
cache            keeps waiting runs in memory, within its `capacity`
"""
