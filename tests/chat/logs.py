from highway_engine.core.events import LogEvent


def log_event(event_type, seq=1, **payload):
    shown = {"event_type": event_type, "seq": seq, "timestamp": "2030-01-01T00:00:00Z"}
    return LogEvent.from_api(shown | {"payload": payload})
