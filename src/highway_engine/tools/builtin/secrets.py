"""`tools.secrets`. A result is logged, so none of these returns a secret's value."""

from highway_engine.core.redaction import REDACTED
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject


async def get_secret(name: str) -> str:
    """Make sure that a secret exists, so that later tasks can use it."""
    await current_step().services.get_secret(name)
    return REDACTED


async def set_secret(name: str, value: str) -> JsonObject:
    """Store a secret."""
    await current_step().services.set_secret(name, value)
    return {"success": True, "name": name}


async def delete_secret(name: str) -> JsonObject:
    """Delete a secret."""
    await current_step().services.delete_secret(name)
    return {"success": True, "name": name}


async def list_secrets() -> list[str]:
    """List the names of the secrets."""
    return await current_step().services.list_secrets()
