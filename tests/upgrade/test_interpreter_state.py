"""A definition's snapshot keeps the field names that it was stored with."""

from highway_engine.core.values import decode, encode, restore
from highway_engine.definitions.interpret.state import InterpreterState

AT = "2030-01-01T00:00:00Z"
ERROR = {"code": "timeout", "type": "TaskError", "message": "Too late."}
MEMORY = {
    "variables": {"x": 1},
    "results": {"a": 2},
    "secrets": {"key": "KEY"},
    "adopted": {"x": True},
    "adopted_results": {"a": True},
    "listeners": {"hear\npaid": {"bell": "$emitted:1", "seen": 7}},
}
PROGRESS = {
    "admitted": True,
    "claim": ["key", "token"],
    "failures": 1,
    "deadline": AT,
    "until": AT,
    "notes": {"result": None, "unbroken": 3},
    "body": {"memory": MEMORY},
}
BRANCH = {"memory": MEMORY, "ending": {"status": "failed", "error": ERROR}}
STORED = {
    "started_at": AT,
    "root": {
        "outcomes": {
            "a": {"status": "completed", "result": 2},
            "b": {"status": "skipped", "skipped_by": "a"},
        },
        "progress": {"loop": PROGRESS},
        "forks": {
            "fork": {"branches": {"b": BRANCH}, "deadline": AT, "heeded": True, "unheeded": ["b"]}
        },
        "memory": MEMORY,
        "last": [0, 2],
    },
    "message_taken": True,
}


def test_every_stored_field_is_read_and_written_again():
    assert decode(encode(restore(STORED, InterpreterState))) == STORED
