"""Each way in which a log spells 14:05:06 on 3 April 2026, and a second later."""

from datetime import UTC, datetime

import pytest

from gpuproof.readers.telemetry.fields import UNITS
from gpuproof.readers.telemetry.times import TimeFormat, numeric_format, text_format

LOCAL = datetime(2026, 4, 3, 14, 5, 6)
IN_UTC = LOCAL.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("spelling", "moment"),
    {
        "2026/04/03 14:05:0{}.000": LOCAL,
        "2026-04-03T14:05:0{},000000000": LOCAL,
        "20260403 14:05:0{}": LOCAL,
        "Fri Apr 03 14:05:0{} 2026": LOCAL,
        "Friday, 3 April 2026 14:05:0{}": LOCAL,
        "3-Apr-26 2:05:0{} PM": LOCAL,
        "2026-04-03 14:05:0{} CEST": LOCAL,
        "2026-04-03T14:05:0{}Z": IN_UTC,
        "2026-04-03T16:05:0{}+02:00": IN_UTC,
        "2026-04-03 09:05:0{}-05": IN_UTC,
        # Day and month could be either way round, or there is no year or no date.
        "03/04/2026 14:05:0{}": None,
        "Apr 3 14:05:0{}": None,
        "14:05:0{}": None,
        "05:0{}.0": None,
    }.items(),
)
def test_times_as_text(spelling, moment):
    cells = [spelling.format(second) for second in (6, 7)]
    time_format = text_format(cells)
    first_s, second_s = map(time_format.seconds, cells)
    assert (second_s - first_s, time_format.moment(first_s)) == (1, moment)
    assert time_format.never_wraps == (spelling not in ("14:05:0{}", "05:0{}.0"))


@pytest.mark.parametrize(
    "cells", [("03/04/2026 23:59", "04/04/2026 00:00"), ("04/03/2026 23:59", "04/04/2026 00:00")], ids=["day", "month"]
)
def test_midnight_shows_whether_the_day_or_the_month_comes_first(cells):
    time_format = text_format(cells)
    assert time_format.moment(time_format.seconds(cells[0])) == datetime(2026, 4, 3, 23, 59)


def test_a_writer_may_drop_a_fraction_or_seconds_that_are_zero():
    time_format = text_format(["14:04:59.5"] * 3)
    assert [time_format.seconds(cell) - time_format.seconds("14:04:59.5") for cell in ("14:05", "14:05:01")] == [
        0.5,
        1.5,
    ]


@pytest.mark.parametrize("cells", [["soon"], ["25:61:61"], ["1.2.3.4 14:05:06"]])
def test_what_is_no_time(cells):
    assert text_format(cells) is None


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_counts_from_1970(per_second):
    number = IN_UTC.timestamp() * per_second
    time_format = numeric_format([number], None)
    assert time_format.moment(round(number * time_format.scale + time_format.offset_s)) == IN_UTC


def test_a_spreadsheets_days():
    time_format = numeric_format([46_115.5, 46_115.5001], None)
    assert time_format.moment(46_115.5 * time_format.scale + time_format.offset_s) == datetime(2026, 4, 3, 12)


@pytest.mark.parametrize(
    ("numbers", "unit", "scale"),
    [([46_115, 46_116], None, 1), ([46_115.5, 46_115.5001], "s", 1), ([2e9], "ms", 1e-3), ([0, 5], "minutes", 60)],
)
def test_counts_from_any_start(numbers, unit, scale):
    assert numeric_format(numbers, UNITS.get(unit)) == TimeFormat(scale=scale)
