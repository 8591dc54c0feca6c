"""Books a sample ticket, but only for a flight that this conversation was offered."""

import random
from datetime import date

from cities import find_airport
from local_time import has_left


def preview(flight_id, price_usd, call):
    """What the person reads before deciding. A refusal here means that nobody is asked."""
    offer = find_offer(flight_id, price_usd, call)
    day = date.fromisoformat(offer["date"])
    held = any(
        (ticket["flight_id"], ticket["date"]) == (offer["flight_id"], offer["date"])
        for ticket in results_of("BookTicket", call)
    )
    return (
        f"{offer['airline']} {offer['flight_id']} from {offer['origin']} to "
        f"{offer['destination']} on {day.strftime('%A')} {day.day} {day.strftime('%B %Y')}. "
        f"Departs {offer['departs']}, arrives {offer['arrives']} local time "
        f"({offer['duration']}, {'one stop' if offer['stops'] else 'nonstop'}). "
        f"One economy ticket for ${offer['price_usd']}. "
        + ("You already have a ticket for this flight. " if held else "")
        + "Sample inventory: nothing is charged."
    )


def run(flight_id, price_usd, call):
    offer = find_offer(flight_id, price_usd, call)
    # The key is the same if a crash repeats this call, so the ticket is the same too.
    dice = random.Random(call["idempotency_key"])
    code = "".join(dice.choice("ABCDEFGHJKLMNPQRSTUVWXYZ23456789") for _ in range(6))
    return {"status": "booked", "confirmation": code, **offer, "note": "Sample ticket"}


def find_offer(flight_id, price_usd, call):
    offers = [
        {key: search[key] for key in ("origin", "destination", "date")} | flight
        for search in reversed(results_of("SearchFlights", call))
        for flight in search["flights"]
    ]
    if not offers:
        raise ValueError("No flight has been offered yet. Search for flights first.")
    wanted = flight_id.replace(" ", "").upper()
    named = [offer for offer in offers if offer["flight_id"] == wanted]
    if not named:
        latest = ", ".join(offer["flight_id"] for offer in offers[:3])
        raise ValueError(f"No search offered flight '{flight_id}'. The latest offered {latest}.")
    priced = [offer for offer in named if offer["price_usd"] == price_usd]
    if not priced:
        raise ValueError(f"{wanted} costs ${named[0]['price_usd']}, not ${price_usd}.")
    offer = priced[0]
    if has_left(find_airport(offer["origin"]), offer["date"], offer["departs"], call["now"]):
        raise ValueError(f"{wanted} left at {offer['departs']} on {offer['date']}. Search again.")
    return offer


def results_of(tool, call):
    return [earlier["result"] for earlier in call["results"] if earlier["tool"] == tool]
