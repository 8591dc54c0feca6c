"""Sample events: made up, but a city's calendar is the same whenever and however it is read."""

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
    ("Comedy Gala", "Playhouse"),
    ("Craft Market", "Town Hall"),
    ("Opera Evening", "Opera House"),
    ("Flower Show", "Botanic Garden"),
]
PER_MONTH = 3
DAYS_TO_GET_THERE = 4  # the longest journey, begun tomorrow, ends on the eve


def run(city, call, month=""):
    name, today = find_airport(city)["city"], date.fromisoformat(call["today"])
    soonest = (today + timedelta(days=DAYS_TO_GET_THERE)).isoformat()
    events = [
        event
        for first in months_to_search(month.strip().lower(), today)
        for event in calendar(name, first)
        if event["date"] >= soonest
    ]
    if not events:
        raise ValueError(f"{name} has no more events in '{month}'. Try the month after.")
    return {"city": name, "events": events[:PER_MONTH], "note": "Sample events"}


def calendar(city, first):
    """The events of the month that begins on `first`. No name returns within four months."""
    programme = random.Random(city).sample(EVENTS, len(EVENTS))
    start = first.month * PER_MONTH % len(EVENTS)
    days = sorted(random.Random(f"{city} {first}").sample(range(1, 29), PER_MONTH))
    return [
        {"name": f"{city} {title}", "venue": venue, "date": first.replace(day=day).isoformat()}
        for (title, venue), day in zip(programme[start : start + PER_MONTH], days, strict=True)
    ]


def months_to_search(month, today):
    """The first day of the next such month; with no month, of this one and the next two."""
    numbers = range(today.month - 1, today.month + 24)
    coming = [date(today.year + number // 12, number % 12 + 1, 1) for number in numbers]
    if not month:
        return coming[:3]
    relative = {"this month": coming[0], "next month": coming[1]}
    if month in relative:
        return [relative[month]]
    words = month.replace(",", " ").split()
    years = [word for word in words if len(word) == 4 and word.isdigit()]
    for first in coming:
        stamp, name = first.isoformat()[:7], MONTHS[first.month - 1]
        named = any(len(word) > 2 and name.startswith(word) for word in words)
        if month.startswith(stamp) or (named and years in ([], [stamp[:4]])):
            return [first]
    raise ValueError(f"Name a month in the next two years, such as March. Today is {today}.")
