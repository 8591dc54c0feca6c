"""When a schedule fires."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from highway_engine.core.errors import InvalidInput

MAX_CRON_LENGTH = 1_000

_EVERY = re.compile(r"@every ([1-9][0-9]{0,6})([smh])")
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """The first firing after `after`. `cron` is five fields, `@daily` or `@every 30s`."""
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
        fields = _NAMED.get(cron.strip().lower(), cron)
        times = (time.astimezone(UTC) for time in CronSim(fields, after.astimezone(zone)))
        # In the hour that clocks repeat, CronSim may begin with a time from its first pass.
        return next(time for time in times if time > after)
    except (CronSimError, StopIteration, ValueError, OverflowError) as error:
        raise InvalidInput(
            f"'{cron:.80}' is not a valid schedule ({str(error) or 'it never fires'}). "
            f"Use five cron fields, such as '30 9 * * MON', '@every 30s', or {', '.join(_NAMED)}."
        ) from None
