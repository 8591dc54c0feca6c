import json
from collections import defaultdict
from datetime import datetime
from zipfile import ZipFile

from highway_engine.chat.reducer import Conversation
from highway_engine.core.events import LogEvent
from tests.upgrade.make_first_release import fixture_path


def log_event(event_type, seq=1, **payload):
    shown = {"event_type": event_type, "seq": seq, "timestamp": "2030-01-01T00:00:00Z"}
    return LogEvent.from_api(shown | {"payload": payload})


def stored_logs(runtime="native"):
    """The logs that 0.1.0 wrote, by their runs' labels."""
    with ZipFile(fixture_path(runtime)) as archive:
        labels = {id: label for label, id in json.loads(archive.read("runs.json")).items()}
        dump = archive.read("database.sql").decode()
    rows = dump.partition("COPY public.events ")[2].partition("\n\\.\n")[0].split("\n")[1:]
    logs = defaultdict(list)
    for run_id, seq, at, _, event_type, _, _, payload in (row.split("\t") for row in rows):
        data = payload.replace("\\\\", "\\").encode()
        event = LogEvent(event_type, data, datetime.fromisoformat(at), seq=int(seq))
        logs[labels.get(run_id, run_id)].append(event)
    return {label: sorted(log, key=lambda event: event.seq) for label, log in logs.items()}


def fold(events):
    conversation = Conversation()
    for event in events:
        conversation.apply(event)
    return conversation
