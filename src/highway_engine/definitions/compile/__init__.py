"""From a document to a tree. `blocks.compile_block` takes these steps for each map of tasks:

copies      leaves out the tasks that are only copies of those in a loop or a fork
validation  reads each task into a struct
context     is given to the task's operator, which builds its action; `policies` does the rest
graph       turns declared dependencies into the edges that the scheduler follows

`decision_readers` then analyzes the whole tree. Errors and warnings collect in the context.
"""
