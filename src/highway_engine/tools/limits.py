"""Which limits on concurrency and rate a tool call counts against."""

from functools import partial

from highway_engine.core.flow import Limit
from highway_engine.core.runs import RunInfo
from highway_engine.core.step_limits import Bucket, bucket_of
from highway_engine.core.values import JsonObject
from highway_engine.tools.functions import ToolFunction
from highway_engine.tools.spec import ToolSpec


def buckets_of_call(
    run: RunInfo, tool: ToolSpec, target: ToolFunction | None, arguments: JsonObject
) -> tuple[Bucket | None, Bucket | None]:
    """For concurrency and for rate. No definition can lift a limit of the `@tool` function."""
    concurrency, rate = buckets_of_function(run, target, arguments)
    subject = ("server", tool.mcp.process or tool.mcp.url) if tool.mcp else ("tool", tool.name)
    declared = partial(_bucket, run, tool, arguments, subject, False)
    return concurrency or declared(tool.concurrency), rate or declared(tool.rate)


def buckets_of_function(
    run: RunInfo, target: ToolFunction | None, arguments: JsonObject
) -> tuple[Bucket | None, Bucket | None]:
    if target is None:
        return None, None
    own = partial(_bucket, run, target.spec, arguments, ("@tool", target.spec.name), True)
    return own(target.spec.concurrency), own(target.spec.rate)


def _bucket(
    run: RunInfo,
    tool: ToolSpec,
    arguments: JsonObject,
    subject: tuple[str, str],
    is_shared: bool,
    limit: Limit | None,
) -> Bucket | None:
    if limit and limit.key and limit.key not in arguments:
        schema = tool.parameters.get("properties", {}).get(limit.key)
        arguments = {limit.key: schema.get("default")} if isinstance(schema, dict) else {}
    return bucket_of(limit, arguments, run, *subject, is_shared=is_shared)
