"""What a declared type means: its JSON Schema, its validation and its stored form.

Pydantic decides all three, and is imported when a type first needs it. Plain JSON needs nothing,
and a type that is written for msgspec, as the engine's own are, stays with msgspec.
"""

from highway_engine.core.codecs.base import Codec as Codec
from highway_engine.core.codecs.choice import codec_for as codec_for
from highway_engine.core.codecs.choice import result_codec as result_codec
from highway_engine.core.codecs.choice import shown_result as shown_result
from highway_engine.core.codecs.choice import storage_codec as storage_codec
from highway_engine.core.codecs.comparison import refuse_masked as refuse_masked
