"""When a schedule fires."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from highway_engine.core.errors import InvalidInput

MAX_CRON_LENGTH = 1_000

_EVERY = re.compile(r"@every ([1-9][0-9]{0,6})([smh])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """The first firing after `after`. `cron` is five cron fields, or such as `@every 30s`."""
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(
            f"'{timezone:.80}' is not a time zone. Use one like Europe/Paris."
        ) from None
    if len(cron) > MAX_CRON_LENGTH:
        raise InvalidInput(f"A schedule may have at most {MAX_CRON_LENGTH:,} characters.")
    try:
        if every := _EVERY.fullmatch(cron.strip()):
            return after + timedelta(seconds=int(every[1]) * _UNIT_SECONDS[every[2]])
        times = (time.astimezone(UTC) for time in CronSim(cron, after.astimezone(zone)))
        # In the hour that clocks repeat, CronSim may begin with a time from its first pass.
        return next(time for time in times if time > after)
    except (CronSimError, StopIteration, ValueError, OverflowError) as error:
        raise InvalidInput(
            f"'{cron:.80}' is not a valid schedule ({str(error) or 'it never fires'}). "
            "Use five cron fields, such as '30 9 * * MON', or '@every 30s'."
        ) from None
