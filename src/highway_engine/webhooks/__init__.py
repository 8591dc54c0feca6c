"""Webhooks in both directions, signed per Standard Webhooks. See `docs/reference/webhooks.md`."""
