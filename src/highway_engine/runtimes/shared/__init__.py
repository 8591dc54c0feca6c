"""What every runtime is built from, so that a workflow means the same on each.

execution   the workflow's code, as a pure function of the outcomes that it is fed
loop        the event loop that this code runs on; `children` is `ctx.child` in steps and waits
inputs      replay's check that a result goes to the call that it was made for
stopping    ends a cancelled step before its clean-up begins
watchdog    interrupts code that does not yield; `code_errors` finds the mistakes of a bad deploy
worker_loop the event loop that steps run on
waits       a run's open waits; `agenda` holds its messages and timers
heartbeat   shows that a worker lives, and frees the runs of those that do not
leases      decides who is dead; `stand_in` beats for a worker while a step holds the GIL
"""
