"""The HTTP API. It parses requests and formats responses; `service` does the rest."""
