"""Tells a mistake in the deployed code, which a rollback mends, from a run's own failure."""

import traceback
from types import NoneType

from highway_engine.core.errors import CodeError, describe

MISTAKES = (NameError, AttributeError, ImportError)

_DATA = (str, int, float, list, dict, NoneType)


def is_oversight(error: BaseException | None) -> bool:
    """Whether an error that the workflow may yet catch is a mistake all the same.

    It is not if the function that has it names its type, or if it comes of a malformed value.
    """
    if not isinstance(error, MISTAKES):
        return False
    if isinstance(error, AttributeError) and isinstance(error.obj, _DATA):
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
        "Roll back or deploy a fix, and the run goes on."
    )
    parked.__cause__ = error
    return parked
