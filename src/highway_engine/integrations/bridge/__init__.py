"""Runs a framework's turn beside its workflow, and each call that it makes as a step.

A framework's code cannot be workflow code: it starts threads, reads clocks and calls whatever
callbacks it was given. So it runs on the worker's own event loop, with a `FrameworkTurn`. That
hands each model call and tool call to the workflow (`loop.py`), which makes it a step through
`Turn` and hands the outcome back.

Replay runs none of the framework's code, so a deploy cannot make it fail. Only a turn that was cut
off is run again, from its start, with each call that had finished answered from the log.
"""
