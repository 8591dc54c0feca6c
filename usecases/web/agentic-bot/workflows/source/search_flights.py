"""A sample timetable, worked out from real distances. The same search gives the same flights."""

import math
import random
from datetime import date as Date
from datetime import timedelta

from cities import find_airport
from local_time import FRIDAY, SUNDAY, has_left, utc_offset

AIRLINES = {
    "A3": "Aegean", "AA": "American", "AC": "Air Canada", "AF": "Air France", "AI": "Air India",
    "AM": "Aeromexico", "AR": "Aerolineas Argentinas", "AS": "Alaska", "AV": "Avianca",
    "AY": "Finnair", "AZ": "ITA Airways", "B6": "JetBlue", "BA": "British Airways",
    "BR": "EVA Air", "CA": "Air China", "CM": "Copa", "CX": "Cathay Pacific", "DL": "Delta",
    "EI": "Aer Lingus", "EK": "Emirates", "ET": "Ethiopian", "EY": "Etihad", "FI": "Icelandair",
    "GA": "Garuda", "IB": "Iberia", "JL": "Japan Airlines", "KE": "Korean Air", "KL": "KLM",
    "KQ": "Kenya Airways", "LA": "LATAM", "LH": "Lufthansa", "LO": "LOT", "LX": "Swiss",
    "LY": "El Al", "MH": "Malaysia Airlines", "MS": "EgyptAir", "MU": "China Eastern",
    "NH": "ANA", "NZ": "Air New Zealand", "OS": "Austrian", "P4": "Air Peace",
    "PR": "Philippine Airlines", "QF": "Qantas", "QR": "Qatar Airways", "QS": "Smartwings",
    "SA": "South African", "SK": "SAS", "SN": "Brussels Airlines", "SQ": "Singapore Airlines",
    "SV": "Saudia", "TG": "Thai Airways", "TK": "Turkish Airlines", "TP": "TAP", "UA": "United",
    "VN": "Vietnam Airlines", "VY": "Vueling", "W6": "Wizz Air",
}  # fmt: skip
SHORT_HAUL_ONLY = ("QS", "VY", "W6")

DEPARTURE_HOURS = [(6, 10), (11, 15), (17, 21)]
LONGEST_NONSTOP_KM = 14_000
LONGEST_JOURNEY_DAYS = 2


def run(origin, destination, date, call, date_of="departure"):
    start, end, day = find_airport(origin), find_airport(destination), Date.fromisoformat(date)
    if distance_km(start, end) < 100:
        raise ValueError(f"{start['label']} and {end['label']} are too close for a flight.")
    if date_of == "arrival":
        day, flights = landing_by(start, end, day, call["now"])
    else:
        flights = still_to_leave(start, end, day, call["now"])
    if not flights:
        raise ValueError(f"{why_none(date, date_of, call['today'])} Choose a later date.")
    return {
        "origin": start["label"],
        "destination": end["label"],
        "date": day.isoformat(),
        "flights": sorted(flights, key=lambda offer: offer["price_usd"]),
        **({"arrives_by": date} if date_of == "arrival" else {}),
        "note": "Sample inventory",
    }


def why_none(date, date_of, today):
    if date < today:
        return f"'{date}' is in the past. Today is {today}."
    if date_of == "arrival":
        return f"No flight that is still to leave gets there by '{date}'."
    return f"The last flight on '{date}' has left."


def landing_by(start, end, last_day, now):
    """The day of departure with the most flights that land in time, and those flights."""
    searches = []
    for early in range(LONGEST_JOURNEY_DAYS + 1):
        day = last_day - timedelta(days=early)
        flights = still_to_leave(start, end, day, now)
        searches.append((day, [offer for offer in flights if days_later(offer) <= early]))
    return max(searches, key=lambda search: len(search[1]))  # of equals, the latest day


def days_later(offer):
    return int(offer["arrives"][len("00:00") :] or 0)


def still_to_leave(start, end, day, now):
    date = day.isoformat()
    dice = random.Random(f"{start['code']} {end['code']} {date}")
    numbers = dice.sample(range(100, 1000), len(DEPARTURE_HOURS))
    flights = [flight(start, end, day, slot, number, dice) for slot, number in enumerate(numbers)]
    return [offer for offer in flights if not has_left(start, date, offer["departs"], now)]


def flight(start, end, day, slot, number, dice):
    km = distance_km(start, end)
    airline = (end if slot == 1 else start)["airline"]
    if km > 4000 and airline in SHORT_HAUL_ONLY:
        airline = "LH"
    stops = int(km > LONGEST_NONSTOP_KM or (km > 3000 and slot == 2))
    # The jet stream makes eastbound flights quicker.
    eastward = math.sin(math.radians(end["longitude"] - start["longitude"])) > 0
    minutes = 40 + km / (890 if eastward else 810) * 60 + dice.randint(-5, 10)
    minutes = 5 * round((minutes + stops * dice.randint(110, 190)) / 5)

    first, last = DEPARTURE_HOURS[slot]
    departs = 60 * dice.randint(first, last) + 5 * dice.randint(0, 11)
    arrives = departs + minutes + utc_offset(end, day) - utc_offset(start, day)
    arrives += utc_offset(end, day + timedelta(days=arrives // 1440)) - utc_offset(end, day)

    fare = (60 + km * 0.062) * dice.uniform(0.85, 1.3) * (0.85 if stops else 1)
    fare *= 1.12 if day.weekday() in (FRIDAY, SUNDAY) else 1
    fare *= 1.15 if day.month in (7, 8, 12) else 1
    return {
        "flight_id": f"{airline}{number}",
        "airline": AIRLINES[airline],
        "departs": clock(departs),
        "arrives": clock(arrives),
        "duration": f"{minutes // 60}h {minutes % 60:02d}m",
        "stops": stops,
        "price_usd": round(fare),
    }


def distance_km(start, end):
    here, there = math.radians(start["latitude"]), math.radians(end["latitude"])
    apart = math.radians(end["longitude"] - start["longitude"])
    cosine = math.sin(here) * math.sin(there) + math.cos(here) * math.cos(there) * math.cos(apart)
    return 6371 * math.acos(max(-1, min(1, cosine)))


def clock(minutes):
    """Local time, with "+1" for the next day as on a ticket."""
    days, rest = divmod(minutes, 1440)
    return f"{rest // 60:02d}:{rest % 60:02d}" + (f"{days:+d}" if days else "")
