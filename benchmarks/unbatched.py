"""Imported by a server, so that a fast model's reply comes in as many deltas as a slow one's."""

from highway_engine.chat import writer

writer.COALESCE_SECONDS = 0
