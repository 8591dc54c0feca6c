"""The limits of expressions. `docs/reference/definitions.md` lists them."""

MAX_WORK = 40 * 2**20
"""Bytes that one task's expressions read or make; also the work of parsing a definition's."""
MAX_EXPRESSION_LENGTH = 4_096
MAX_EXPRESSION_DEPTH = 32
MAX_SECONDS = 100 * 365 * 86_400
