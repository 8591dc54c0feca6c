"""Tells a bug in the deployed code, which a rollback fixes, from a run's own failure."""

import traceback
from types import NoneType

from highway_engine.core.errors import CodeError, describe

BUG_TYPES = (NameError, AttributeError, ImportError)

_JSON_TYPES = (str, int, float, list, dict, NoneType)


def is_unhandled_bug(error: BaseException | None) -> bool:
    """Whether an error counts as a bug, even though the workflow may still catch it.

    It does not if the function that it has reached names its type, as an `except` clause does, or
    if it comes from a malformed JSON value.
    """
    if not isinstance(error, BUG_TYPES):
        return False
    if isinstance(error, AttributeError) and isinstance(error.obj, _JSON_TYPES):
        return False
    names = error.__traceback__.tb_frame.f_code.co_names if error.__traceback__ else ()
    return not any(kind.__name__ in names for kind in type(error).__mro__[:-3])


def code_error(error: BaseException) -> CodeError:
    failure = describe(error)
    where = "".join(
        f" in {frame.name} ({frame.filename}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)[-1:]
    )
    parked = CodeError(
        f"The workflow's code raised {failure['type']}{where}: {failure['message'][:1000]}. "
        "Roll back or deploy a fix, and the run will continue."
    )
    parked.__cause__ = error
    return parked
