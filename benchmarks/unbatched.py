"""Imported by a server, so that a fast model's reply comes in as many deltas as a slow one's."""

from highway_engine.core import pacing

pacing.MIN_REST_SECONDS = pacing._TICK_SECONDS = 0
