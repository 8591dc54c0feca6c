"""Sample events: made up, but the same each time for a city and a month."""

import random
from datetime import date, timedelta

from cities import find_airport

MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
EVENTS = [
    ("Jazz Nights", "Concert Hall"),
    ("Street Food Festival", "Market Square"),
    ("Film Week", "Arts Centre"),
    ("Half Marathon", "City Park"),
    ("Design Fair", "Exhibition Centre"),
    ("Night of the Museums", "Museum Quarter"),
    ("Book Festival", "Central Library"),
    ("Festival of Lights", "Old Town"),
]


def run(city, call, month=""):
    name = find_airport(city)["city"]
    days = days_to_search(month.strip().lower(), date.fromisoformat(call["today"]))
    dice = random.Random(f"{name} {days[0].year} {days[0].month}")
    events = [
        {"name": f"{name} {title}", "venue": venue, "date": dice.choice(days).isoformat()}
        for title, venue in dice.sample(EVENTS, 3)
    ]
    events.sort(key=lambda event: event["date"])
    return {"city": name, "events": events, "note": "Sample events"}


def days_to_search(month, today):
    """The days to come of the next such month; with no month, the next thirty days."""
    coming = [today + timedelta(days=ahead) for ahead in range(1, 732)]
    if not month:
        return coming[:30]
    next_month = today.replace(day=28) + timedelta(days=4)
    relative = {"this month": today, "next month": next_month}
    if month in relative:
        month = relative[month].isoformat()
    words = month.replace(",", " ").split()
    years = [word for word in words if len(word) == 4 and word.isdigit()]
    for first in coming:
        stamp, name = first.isoformat()[:7], MONTHS[first.month - 1]
        named = any(len(word) > 2 and name.startswith(word) for word in words)
        if month.startswith(stamp) or (named and years in ([], [stamp[:4]])):
            return [day for day in coming if (day.year, day.month) == (first.year, first.month)]
    raise ValueError(f"Name a month in the next two years, such as March. Today is {today}.")
