"""Numbers and dates as people type them."""

from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill import InputError
from tenfill.table.dates import column_dates
from tenfill.table.numbers import parse_numbers
from tenfill.table.source import Dialect


def numbers(*texts, **dialect):
    return parse_numbers(pl.Series("v", texts), Dialect(**dialect)).to_list()


def dates(*texts, **dialect):
    found = column_dates(pl.Series("day", texts), Dialect(**dialect))
    return None if found is None else found[0].to_list()


@pytest.mark.parametrize(
    "texts",
    [
        ("1234.5", "-3"),
        ("1.2345e3", "-3.0"),
        ("1234,5", "-3"),
        ("1,234.5", "(3)"),
        ("1.234,5", "3-"),
        ("1\u00a0234,5", "\u22123"),
        ("1'234.5", " -3 "),
        ("$1,234.50", "-$3.00"),
        ("1.234,50 €", "-3 €"),
        ("1234.5%", "-3%"),
        ("\uff11234.5", "-3"),
    ],
)
def test_notations_of_numbers(texts):
    assert numbers(*texts) == [1234.5, -3]


def test_one_value_settles_the_others():
    assert numbers("1,234", "0,5") == [1.234, 0.5]
    assert numbers("1,234", "1,000,000") == [1234, 1e6]
    assert numbers("1.234", "0,5", separator=";") == [1234, 0.5]
    assert numbers("1.234", "0.125", separator=";") == [1.234, 0.125]
    assert numbers("1.234", "17") == [1.234, 17]


@pytest.mark.parametrize(
    ("texts", "separator"), [(("1,234", "17"), ","), (("1.234", "17"), ";"), (("1.234", "2.125", "1,5"), ",")]
)
def test_ambiguous_numbers_name_the_option(texts, separator):
    with pytest.raises(InputError, match="--decimal"):
        numbers(*texts, separator=separator)


def test_the_decimal_option_settles_it():
    assert numbers("1,234", decimal=",") == [1.234]
    assert numbers("1,234", decimal=".") == [1234]
    assert numbers("1.234", decimal=",") == [1234]


@pytest.mark.parametrize(
    "text", ["1,5", "1,23,4", "12 kg", "<0.5", "1 2", "10²", "50%", "3-4", "1_000", "0x10"]
)
def test_what_is_no_number_in_its_column_is_not_guessed(text):
    assert numbers("0.5", "2.25", text) == [0.5, 2.25, None]


@pytest.mark.parametrize(
    "text",
    [
        *["2024-01-31", "2024-1-31", "2024/01/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-2024"],
        *["1/31/24", "31.01.24", "31 Jan 2024", "31-JAN-24", "January 31, 2024", "Wed, 31st January 2024"],
        *[
            "31JAN2024",
            "2024-01-31 00:00:00",
            "2024-01-31T00:00Z",
            "1/31/2024 12:00 AM",
            "2024-01-31T01:00+01:00",
        ],
    ],
)
def test_spellings_of_a_date(text):
    assert dates(text, "2023-05-06") == [datetime(2024, 1, 31), datetime(2023, 5, 6)]


def test_every_month_is_read_by_its_full_name():
    days = [datetime(2024, month, 1) for month in range(1, 13)]
    assert dates(*(f"{day:%B %d, %Y}" for day in days)) == days


def test_times_and_months():
    assert dates("2024-01-31 1:30:15.5 PM") == [datetime(2024, 1, 31, 13, 30, 15, 500_000)]
    assert dates("2024-02", "Mar 2024") == [datetime(2024, 2, 1), datetime(2024, 3, 1)]


def test_the_order_of_day_and_month_is_settled_or_asked_for():
    assert dates("01/02/2024", "13/02/2024")[0] == datetime(2024, 2, 1)
    assert dates("01/02/2024", "02/13/2024")[0] == datetime(2024, 1, 2)
    assert dates("01.02.2024") == dates("01/02/2024", dates="dmy") == [datetime(2024, 2, 1)]
    assert dates("01/02/2024", dates="text") is None
    with pytest.raises(InputError, match="--dates dmy or --dates mdy"):
        dates("01/02/2024", "03/02/2024")


@pytest.mark.parametrize("texts", [("2024-02-28", "2024-02-30", "2024-03-01"), ("13/01/2024", "01/14/2024")])
def test_an_impossible_date_among_dates_is_refused(texts):
    with pytest.raises(InputError, match="is no date"):
        dates(*texts)


@pytest.mark.parametrize(
    "texts",
    [("1.2.10",), ("10-11-12",), ("2011-12", "2012-13"), ("1234-56-78",), ("2024",), ("2024.10",), ("May",)],
)
def test_codes_are_not_dates(texts):
    assert dates(*texts) is None


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), max_size=5),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%a %b %d, %Y"]),
)
def test_any_dates_are_read_back(days, layout):
    days = [*days, date(2024, 1, 31)]
    assert [moment.date() for moment in dates(*(day.strftime(layout) for day in days))] == days
