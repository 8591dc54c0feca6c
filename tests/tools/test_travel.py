import json
import runpy
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from highway_engine.settings import ToolSettings
from highway_engine.tools import ToolInvocation, keep_result, parse_tool_specs, run_tool
from highway_engine.tools.calls import run_preview
from highway_engine.tools.sandbox import SandboxError, run_sandboxed
from highway_engine.tools.spec import ToolError

WORKFLOWS = Path(__file__).parents[2] / "usecases/web/agentic-bot/workflows"
DEFINITION = json.loads((WORKFLOWS / "travel_agent.json").read_text())
EVENTS, SEARCH, BOOK = TOOLS = parse_tool_specs(DEFINITION["tasks"]["chat"]["tools"])
YEAR = datetime.now(UTC).year + 1


@pytest.fixture
def search(in_step):
    def run(origin="SFO", destination="JFK", date=f"{YEAR}-03-03"):
        arguments = {"origin": origin, "destination": destination, "date": date}
        return in_step(run_tool, ToolInvocation(SEARCH, arguments))

    return run


@pytest.fixture
async def offered(search):
    """The arguments that book the first flight of a search, and the results that hold it."""
    found = await search()
    choice = {name: found["flights"][0][name] for name in BOOK.parameters["properties"]}
    return choice, keep_result([], TOOLS, ToolInvocation(SEARCH, {}), found)


def at(moment, results=()):
    """A tool's `call` at a moment in UTC."""
    now = {"now": f"{moment}:00+00:00", "today": moment[:10]}
    return now | {"results": [*results], "idempotency_key": "key"}


async def evaluate(tool, expression):
    return (await run_sandboxed(tool.python, expression, settings=ToolSettings())).value


def landing_day(found, flight):
    return date.fromisoformat(found["date"]) + timedelta(days=int(flight["arrives"][5:] or 0))


def test_shipped_definitions_are_current():
    for path, content in runpy.run_path(WORKFLOWS / "source/build.py")["files"]().items():
        assert path.read_text() == content, "run workflows/source/build.py"


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ("sf", "SFO"),
        ("San Fransisco", "SFO"),
        ("Los Angeles, CA", "LAX"),
        ("Washington, D.C.", "IAD"),
        ("London", "LHR"),
        ("London Gatwick Airport", "LGW"),
        ("Tokyo (NRT)", "NRT"),
        ("São Paulo", "GRU"),
    ],
)
async def test_city_is_understood(search, typed, code):
    assert (await search(origin=typed))["origin"].endswith(f"({code})")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"origin": "Atlantis"}, "no airport for 'Atlantis'"),
        ({"origin": "La Paz"}, "no airport"),
        ({"origin": "San Jose"}, "no airport"),
        ({"origin": "Newark"}, "too close"),
        ({"date": "2020-03-03"}, "in the past. Today is"),
    ],
)
async def test_search_explains_a_refusal(search, arguments, words):
    with pytest.raises(ToolError, match=words):
        await search(**arguments)


async def test_every_airport_has_flights_and_its_own_name():
    every = "[run(a['label'], 'HNL', '2100-01-01', CALL) for a in AIRPORTS if a != HNL]"
    source = f"{SEARCH.python}\nHNL = find_airport('HNL')\nCALL = {at('2030-01-01T00:00')}"
    searches = (await run_sandboxed(source, every, settings=ToolSettings())).value
    assert len({found["origin"] for found in searches}) == len(searches) > 100
    assert all(150 < flight["price_usd"] < 2000 for s in searches for flight in s["flights"])


@pytest.mark.parametrize("day", [f"{YEAR}-01-20", f"{YEAR}-03-20", f"{YEAR}-07-20"])
@pytest.mark.parametrize(
    "route",
    [
        {"SFO": "America/Los_Angeles", "LHR": "Europe/London"},
        {"SYD": "Australia/Sydney", "DEL": "Asia/Kolkata"},
        {"AKL": "Pacific/Auckland", "SCL": "America/Santiago"},
    ],
)
async def test_local_times_agree_with_the_time_zone_database(search, route, day):
    here, there = map(ZoneInfo, route.values())
    for flight in (await search(*route, day))["flights"]:
        hours, minutes = (int(part[:-1]) for part in flight["duration"].split())
        departs = datetime.fromisoformat(f"{day} {flight['departs']}").replace(tzinfo=here)
        lands = (departs.astimezone(UTC) + timedelta(hours=hours, minutes=minutes)).astimezone(
            there
        )
        days = (lands.date() - departs.date()).days
        assert flight["arrives"] == f"{lands:%H:%M}" + (f"{days:+d}" if days else "")


async def test_a_search_by_arrival_lands_in_time_on_any_route():
    routes = "[(a['code'], b) for a in AIRPORTS[::9] for b in ('SYD', 'HNL', 'LHR')]"
    search = f"run(a, b, '2030-03-20', {at('2030-01-01T00:00')}, 'arrival')"
    searches = await evaluate(SEARCH, f"[{search} for a, b in {routes} if a != b]")
    for found in searches:
        days = [landing_day(found, flight) for flight in found["flights"]]
        assert len(days) == 3
        assert date(2030, 3, 19) <= max(days) <= date(2030, 3, 20), found
    assert {found["date"][-2:] for found in searches} == {"18", "19", "20"}

    with pytest.raises(SandboxError, match="gets there by '2030-01-02'"):
        await evaluate(
            SEARCH, f"run('LAX', 'SYD', '2030-01-02', {at('2030-01-02T00:00')}, 'arrival')"
        )


@pytest.mark.parametrize(
    ("origin", "zone"), [("SFO", "America/Los_Angeles"), ("HND", "Asia/Tokyo")]
)
async def test_a_flight_that_has_left_is_neither_offered_nor_booked(origin, zone):
    def call_at(clock, results=()):
        local = datetime.fromisoformat(f"2030-07-01 {clock}").replace(tzinfo=ZoneInfo(zone))
        return at(f"{local.astimezone(UTC):%Y-%m-%dT%H:%M}", results)

    async def search_at(clock):
        return await evaluate(SEARCH, f"run({origin!r}, 'LHR', '2030-07-01', {call_at(clock)})")

    found = await search_at("00:00")
    first, *later = sorted(found["flights"], key=lambda flight: flight["departs"])
    remaining = (await search_at(first["departs"]))["flights"]
    assert sorted(remaining, key=lambda flight: flight["departs"]) == later
    with pytest.raises(SandboxError, match="Choose a later date"):
        await search_at("23:00")

    results = [{"tool": "SearchFlights", "result": found}]
    choice = f"{first['flight_id']!r}, {first['price_usd']}"
    assert await evaluate(BOOK, f"run({choice}, {call_at('05:59', results)})")
    for function in ("preview", "run"):
        with pytest.raises(SandboxError, match=f"left at {first['departs']}"):
            await evaluate(BOOK, f"{function}({choice}, {call_at(first['departs'], results)})")


async def test_an_event_keeps_its_date_whenever_and_however_it_is_listed():
    days = [date(2030, 12, 20) + timedelta(days=ahead) for ahead in range(0, 30, 3)]
    asked = [(at(f"{day}T12:00"), month) for day in days for month in ("", "next month", "Feb")]
    listings = await evaluate(EVENTS, f"[run('Sydney', call, month) for call, month in {asked}]")
    dates = {}
    for (call, _), found in zip(asked, listings, strict=True):
        assert len(found["events"]) == 3
        for event in found["events"]:
            assert call["today"] < event["date"] == dates.setdefault(event["name"], event["date"])


@pytest.mark.parametrize("month", ["March", "mar", "March 2030", "2030-03"])
async def test_events_are_in_the_month_asked_for(month):
    found = await evaluate(EVENTS, f"run('lisboa', {at('2029-11-30T00:00')}, {month!r})")
    assert found["city"] == "Lisbon"
    assert [date.fromisoformat(event["date"]).month for event in found["events"]] == [3] * 3


async def test_preview_shows_what_is_bought_and_a_repeat_gives_the_same_ticket(in_step, offered):
    choice, results = offered
    booking = ToolInvocation(BOOK, choice, results)
    shown, ticket = await in_step(run_preview, booking), await in_step(run_tool, booking)
    for field in ("flight_id", "origin", "destination", "departs", "arrives", "price_usd"):
        assert str(ticket[field]) in shown
    assert f"3 March {YEAR}" in shown
    assert await in_step(run_tool, booking) == ticket

    again = ToolInvocation(BOOK, choice, keep_result(results, TOOLS, booking, ticket))
    assert "already have a ticket" in await in_step(run_preview, again)


@pytest.mark.parametrize("function", [run_preview, run_tool])
async def test_only_an_offered_flight_at_its_price_is_booked(in_step, offered, function):
    choice, results = offered
    for arguments, known, words in [
        (choice, [], "Search for flights first"),
        (choice | {"flight_id": "ZZ1"}, results, choice["flight_id"]),
        (choice | {"price_usd": 1}, results, f"costs \\${choice['price_usd']}"),
    ]:
        with pytest.raises(ToolError, match=words):
            await in_step(function, ToolInvocation(BOOK, arguments, known))
