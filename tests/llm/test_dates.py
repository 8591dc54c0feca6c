"""Dates, times and amounts as people write them."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.small_models.dates import find_dates, find_times, without_dates
from highway_engine.small_models.words import numbers_in

WEDNESDAY = date(2027, 1, 6)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("March 3", "2027-03-03"),
        ("on the 3rd of march, please", "2027-03-03"),
        ("March the third", "2027-03-03"),
        ("the twenty-first of Febuary", "2027-02-21"),
        ("Jan 6", "2027-01-06"),
        ("Jan. 5", "2028-01-05"),
        ("Sept 9, 2030", "2030-09-09"),
        ("Feb 29", "2028-02-29"),
        ("2026-12-30", "2026-12-30"),
        ("3/5", "2027-03-05"),
        ("25/3", "2027-03-25"),
        ("tomorow", "2027-01-07"),
        ("the day after tomorrow", "2027-01-08"),
        ("a week from today", "2027-01-13"),
        ("in three days", "2027-01-09"),
        ("2 days ago", "2027-01-04"),
        ("next Friday", "2027-01-08"),
        ("Friday next week", "2027-01-15"),
        ("Wednesday", "2027-01-13"),
        ("this wendesday", "2027-01-06"),
        ("last Monday", "2027-01-04"),
        ("Friday, January 15", "2027-01-15"),
        ("the 4th", "2027-02-04"),
        ("table for 4 at 7pm on Saturday", "2027-01-09"),
        ("June 3 to 7", "2027-06-03 2027-06-07"),
        ("from June 3 until the 9th", "2027-06-03 2027-06-09"),
        ("out on March 3, back two days later", "2027-03-03 2027-03-05"),
        ("May I book 2 seats?", ""),
        ("I sat in the sun for a second", ""),
        ("the 2nd flight", ""),
        ("February 30", ""),
    ],
)
def test_dates(text, days):
    assert " ".join(map(str, find_dates(text, WEDNESDAY).values())) == days


@pytest.mark.parametrize(
    ("text", "day"),
    [("make it the 12th", "06-12"), ("a day earlier", "06-09"), ("tomorrow", "01-07")],
)
def test_a_correction_is_read_beside_the_date_that_it_corrects(text, day):
    assert [*map(str, find_dates(text, WEDNESDAY, date(2027, 6, 10)).values())] == [f"2027-{day}"]


@given(st.dates(date(2020, 1, 1), date(2080, 1, 1)), st.integers(0, 364))
def test_any_day_of_the_coming_year_is_read_back(today, ahead):
    day = today + timedelta(ahead)
    for text in (f"{day:%B} {day.day}", f"{day.day} {day:%b}", f"{day:%A}, {day}"):
        assert [*find_dates(f"Leave on {text}.", today).values()] == [day]


@given(
    st.text()
    | st.from_regex(r"(the |in |may |at |\d{1,5}|[/:. -]|th|pm|days |one )+", fullmatch=True)
)
def test_no_text_breaks_the_readers(text):
    assert all(isinstance(day, date) for day in find_dates(text, WEDNESDAY).values())
    assert all(clock.second == 0 for clock in find_times(text).values())
    assert all(number >= 0 for number in numbers_in(without_dates(text)))


@pytest.mark.parametrize(
    ("text", "clock"),
    [
        ("7pm", "19:00"),
        ("8.30 p.m.", "20:30"),
        ("at 09:15", "09:15"),
        ("at noon", "12:00"),
        ("at three", "15:00"),
        ("dinner at 8", "20:00"),
        ("at 7 in the morning", "07:00"),
    ],
)
def test_times(text, clock):
    assert [f"{found:%H:%M}" for found in find_times(text).values()] == [clock]


def test_amounts_leave_out_dates_times_and_codes():
    text = "twenty-two of the first one, order A-17, for $1,200.50 on May 3 at 7pm"
    assert numbers_in(without_dates(text)) == [22, 1200.5]
