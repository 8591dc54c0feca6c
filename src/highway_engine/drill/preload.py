"""Does once, in the process that the others are forked from, what each would do as it starts."""

import gc
from importlib import import_module

from highway_engine.outbound import OperatorsTransport

for module in (
    "highway_engine.cli.serve",
    "highway_engine.api.server",
    "anyio._backends._asyncio",
    "uvicorn.protocols.http.httptools_impl",
):
    import_module(module)
OperatorsTransport()  # reads the system's certificates
gc.freeze()
