"""The compiled tree, and how it runs. Each module imports only from those below it.

definition  `Definition.run` runs the root block
scheduler   starts each task of a block when its dependencies allow (`readiness`)
execution   wraps a task's action in its policies (`guards`, `rejections`)
tree        a `Block` maps ids to `Node`s; a node has an `Action`, which may hold further blocks
task        `TaskContext`: all that an action is given
frame       one execution of a block, as its tasks see it
scope       the names that templates read
run         what all the tasks of a run share (`throttle`, `memory_budget`)
state       the plain data that a snapshot saves
"""
