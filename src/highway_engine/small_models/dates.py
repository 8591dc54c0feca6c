"""Finds the dates and times in English text. Small models cannot do calendar arithmetic.

The patterns only say where a phrase is, so that "May I" and "a table for 4" are not dates.
`dateutil` reads the phrase and does the arithmetic.
"""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, time

from dateutil import parser
from dateutil.relativedelta import relativedelta
from rapidfuzz import process
from rapidfuzz.distance import OSA

from highway_engine.small_models.words import NUMBER_WORD, ORDINALS, number_of

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
MONTHS = [name.lower() for name in calendar.month_name[1:]]
WEEKDAYS = [name.lower() for name in calendar.day_name]
_OFTEN_MISSPELT = [name for name in (*MONTHS, *WEEKDAYS, "tomorrow", "yesterday") if len(name) > 5]

_MONTH = "(?:" + "|".join([*MONTHS, "sept", *(month[:3] for month in MONTHS)]) + r")\b\.?"
_WEEKDAY = "(?:" + "|".join(WEEKDAYS) + r"|mon|tues?|weds?|thu(?:rs?)?|fri|(?<=on )(?:sat|sun))\b"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b(?! ?(?:[ap]\.?m|:|people|guests|nights|days))"
_COUNT = rf"\d{{1,3}}|an?|{NUMBER_WORD}"
_YEAR = r"(?:,? (?P<year>(?:19|20)\d\d))?"
_LEAD = rf"(?:{_WEEKDAY},? )?(?:the )?"
_NAMED_DAYS = {"day before yesterday": -2, "yesterday": -1, "today": 0, "tonight": 0}
_NAMED_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0}
_NAMED_DAYS |= {"tomorrow": 1, "tmrw": 1, "day after tomorrow": 2}

_A_LEAP_YEAR = 2000

_Resolver = Callable[[re.Match[str], date, date], date]


def _calendar_date(found: re.Match[str], today: date, anchor: date) -> date:
    text, year = found["date"], found["year"]
    # Without a year in the text, the parser could mistake the day for one.
    if not (year and (len(year) == 2 or year in text)):
        text += f"{'/' if '/' in text else ' '}{year or _A_LEAP_YEAR}"
    day = parser.parse(text).date()
    if year:
        return day
    coming = (day + relativedelta(year=today.year + ahead) for ahead in range(9))
    return next(each for each in coming if each >= today and each.day == day.day)


def _weekday(found: re.Match[str], today: date, anchor: date) -> date:
    wanted = [name[:3] for name in WEEKDAYS].index(found["day"][:3])
    if "next week" in found[0]:
        return today + relativedelta(days=7 - today.weekday(), weekday=wanted)
    if found["which"] == "last":
        return today + relativedelta(days=-7, weekday=wanted)
    if found["which"] == "this":
        return today + relativedelta(weekday=wanted)
    after = today if found["which"] else max(today, anchor + relativedelta(days=-4))
    return after + relativedelta(days=1, weekday=wanted)


def _offset(found: re.Match[str], today: date, anchor: date) -> date:
    count = int(number_of(found["count"]) or 1)
    way = found.groupdict().get("way", "")
    days = count * {"day": 1, "week": 7, "month": 0}[found["unit"]]
    shift = relativedelta(days=days, months=0 if days else count)
    start = anchor if way in ("later", "earlier") else today
    start += relativedelta(days=way == "from tomorrow")
    return start - shift if way in ("ago", "earlier") else start + shift


def _day_of_month(found: re.Match[str], today: date, anchor: date) -> date:
    number = int(found["day"])
    first = today + relativedelta(months=1) if "next month" in found[0] else anchor
    candidates = (first + relativedelta(months=ahead, day=number) for ahead in range(3))
    return next(day for day in candidates if day >= today and day.day == number)


# Where two overlap, the earlier pattern wins.
_PATTERNS: list[tuple[str, _Resolver]] = [
    (rf"{_LEAD}(?P<date>(?P<year>\d{{4}})-\d\d-\d\d)", _calendar_date),
    (rf"{_LEAD}(?P<date>{_MONTH} ?(?:the )?{_DAY}){_YEAR}", _calendar_date),
    (rf"{_LEAD}(?P<date>{_DAY} (?:of )?{_MONTH}){_YEAR}", _calendar_date),
    (r"(?P<date>\d{1,2}/\d{1,2}(?:/(?P<year>\d{4}|\d\d))?)", _calendar_date),
    (
        rf"(?P<count>{_COUNT}) (?P<unit>day|week|month)s? "
        r"(?P<way>ago|later|earlier|from (?:now|today|tomorrow))",
        _offset,
    ),
    (rf"in (?P<count>{_COUNT}) (?P<unit>day|week|month)s?", _offset),
    (
        "|".join(_NAMED_DAYS),
        lambda found, today, _: today + relativedelta(days=_NAMED_DAYS[found[0]]),
    ),
    (
        r"the (?:day after|next day|following day)",
        lambda _, __, anchor: anchor + relativedelta(days=1),
    ),
    (r"the day before", lambda _, __, anchor: anchor - relativedelta(days=1)),
    (
        rf"{_LEAD}(?P<day>[0-3]?\d)(?:st|nd|rd|th)(?: of next month)?"
        r"(?= *(?:$|[,.!?]|(?:at|to|and|for|from|in|instead|please|then|until|if|or|with)\b))",
        _day_of_month,
    ),
    (r"the (?P<day>[1-3]\d)(?:st|nd|rd|th)(?! (?:of|floor|time))", _day_of_month),
    (
        rf"(?:next week,? (?:on )?)?(?:(?P<which>next|this|last|coming) )?(?P<day>{_WEEKDAY})"
        r"(?: (?:of )?next week)?",
        _weekday,
    ),
]
_READERS = [(re.compile(rf"\b(?:{pattern})(?!\w)"), read) for pattern, read in _PATTERNS]
_ORDINAL = "|".join(reversed(ORDINALS))
_SPELT_DAY = re.compile(
    rf"\b(?P<month>{_MONTH} (?:the )?)?(?P<day>{_ORDINAL})\b(?P<of> of {_MONTH})?"
)
_RANGE = re.compile(
    rf"({_MONTH}) (\d\d?(?:st|nd|rd|th)?) ?(?:-|to|until|through) ?({_DAY})(?! {_MONTH})"
)
_CLOCK = re.compile(
    rf"\b(?:(?:\d\d?|{NUMBER_WORD})(?:[:.]\d\d)? ?[ap]\.?m\b|\d\d?:\d\d\b|noon|midday|midnight"
    rf"|(?:\d\d?|{NUMBER_WORD})(?= o\W?clock)"
    rf"|(?<=\bat )(?:\d\d?|{NUMBER_WORD})\b(?![:./-]\d| ?[ap]\.?m))"
)


def find_dates(text: str, today: date, anchor: date | None = None) -> dict[str, date]:
    """Each date phrase, in order. "The 5th" and "a day later" are relative to `anchor`."""
    text = normalize(text)
    spans: list[tuple[re.Match[str], _Resolver]] = []
    for pattern, read in _READERS:
        spans += [(found, read) for found in pattern.finditer(text)]
        text = pattern.sub(lambda found: "_" * len(found[0]), text)
    dates = {}
    for found, read in sorted(spans, key=lambda span: span[0].start()):
        with suppress(ValueError, StopIteration, OverflowError):  # such as February 30
            anchor = dates[found[0]] = read(found, today, anchor or today)
    return dates


def find_times(text: str, context: str = "") -> dict[str, time]:
    """Each clock time. A bare "at 3" is in the daytime, unless the text or `context` tells."""
    times = {}
    for phrase in _CLOCK.findall(text.lower()):
        plain = {"noon": "12pm", "midday": "12pm", "midnight": "12am"}.get(phrase, phrase)
        plain = re.sub(rf"^(?:{NUMBER_WORD})", lambda word: f"{number_of(word[0]):g}", plain)
        plain = re.sub(r"(?<=\d)\.", ":", plain)
        with suppress(ValueError):
            clock = parser.parse(f"{plain}:00" if plain.isdigit() else plain).time()
            evening = re.search("tonight|evening|dinner", f"{text} {context}", re.I)
            if "m" not in plain and plain[0] != "0" and clock.hour < (12 if evening else 8):
                clock = clock if "morning" in text else clock.replace(hour=clock.hour + 12)
            times[phrase] = clock
    return times


def without_dates(text: str) -> str:
    """The text without its dates and times, so that their digits are not taken for amounts."""
    text = normalize(text)
    for pattern in (*(pattern for pattern, _ in _READERS), _CLOCK):
        text = pattern.sub(" ", text)
    return text


def normalize(text: str) -> str:
    """The text in lower case, with months and weekdays respelt and ordinal days in digits."""
    text = re.sub(r"[a-z]{5,10}", _respell, " ".join(text.lower().split()))
    text = _SPELT_DAY.sub(_in_digits, text)
    text = re.sub(rf"({_MONTH}) the (?=\d)", r"\1 ", text)
    return _RANGE.sub(r"\1 \2 to \1 \3", text)


def _respell(word: re.Match[str]) -> str:
    """Corrects one typo in a month or weekday, or two in "tomorrow" and "Wednesday"."""
    typos = 2 if word[0].startswith(("tom", "wed", "wen")) and len(word[0]) > 6 else 1
    match = process.extractOne(word[0], _OFTEN_MISSPELT, scorer=OSA.distance, score_cutoff=typos)
    return match[0] if match and match[0][:1] == word[0][:1] and word[0] != "sundae" else word[0]


def _in_digits(found: re.Match[str]) -> str:
    if not (found["month"] or found["of"]):
        return found[0]
    return f"{found['month'] or ''}{ORDINALS.index(found['day']) + 1}{found['of'] or ''}"
