"""An airport's local time. The sandbox has no time zone database."""

from datetime import date as Date
from datetime import datetime, timedelta

# Summer time starts, and ends, on the first such weekday from (month, day) on.
FRIDAY, SUNDAY = 4, 6
SUMMER_TIME = {
    "us": [(3, 8, SUNDAY), (11, 1, SUNDAY)],
    "eu": [(3, 25, SUNDAY), (10, 25, SUNDAY)],
    "australia": [(10, 1, SUNDAY), (4, 1, SUNDAY)],
    "nz": [(9, 24, SUNDAY), (4, 1, SUNDAY)],
    "chile": [(9, 2, SUNDAY), (4, 2, SUNDAY)],
    "israel": [(3, 23, FRIDAY), (10, 25, SUNDAY)],
    "egypt": [(4, 24, FRIDAY), (10, 26, FRIDAY)],
}


def has_left(airport, date, departs, now):
    """`date` and `departs` are by the airport's clock, and `now` is in UTC."""
    offset = timedelta(minutes=utc_offset(airport, Date.fromisoformat(date)))
    return datetime.fromisoformat(f"{date}T{departs}+00:00") - offset <= datetime.fromisoformat(now)


def utc_offset(airport, day):
    """In minutes."""
    in_summer = False
    if airport["summer"]:
        begins, ends = [change_day(day.year, *rule) for rule in SUMMER_TIME[airport["summer"]]]
        in_summer = begins <= day < ends if begins < ends else not ends <= day < begins
    return round(60 * airport["offset"]) + (60 if in_summer else 0)


def change_day(year, month, earliest, weekday):
    day = Date(year, month, earliest)
    return day + timedelta(days=(weekday - day.weekday()) % 7)
