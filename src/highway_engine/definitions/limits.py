"""The limits of definitions. `docs/reference/definitions.md` lists them."""

MAX_TASKS = 10_000
MAX_BLOCK_DEPTH = 20
"""Loops and branches inside one another."""
MAX_HOOK_DEPTH = 20
"""Hooks fired by hooks."""
MAX_FAN_OUT = 1_000
"""Branches or children of one task, and passes of a parallel loop that run at one time."""
MAX_PARALLEL_TASKS = 20_000
"""Tasks in all the passes of a run's parallel loops at one time."""
MAX_LOOP_ITEMS = 100_000
MAX_RESULT_BYTES = 8 * 2**20
"""The results of all the passes of one foreach."""
MAX_HELD_BYTES = 256 * 2**20
"""Arguments, results and the variables of branches, in all of a run at one time."""
MAX_PASSES_WITHOUT_WAITING = 100_000
MAX_TEMPLATES = 100_000
MAX_PATTERNS_SIZE = 100_000
MAX_PROBLEMS = 50
MAX_COMPILING = 2
"""Definitions of one tenant that one process compiles at one time."""
