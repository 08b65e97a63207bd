"""How a log spells its times, worked out from a sample of them."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from gpuproof.readers.telemetry.fields import Unit

CLOCK = re.compile(
    r"(?P<date>.{0,32}?)(?P<hour>\d\d?):\d\d(?P<second>:\d\d)?(?P<fraction>[.,:]\d+)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?[+-]\d\d(?::?\d\d)?| ?Z| [A-Z]{3,4})?(?P<year> \d{4})?"
)
_EXTRA_DECIMALS = re.compile(r"(?<=[.,:]\d{6})\d+")
# Seconds since 1970 have ten digits from 2001 to 2286.
_EPOCH_RANGE_S = (1e9, 1e10)
# A spreadsheet counts days from 1900: these are the years 2009 to 2064.
_SERIAL_DAYS = (40_000, 60_000)
_SERIAL_DAY_OF_EPOCH = 25_569
_DAY_S = 86_400


@dataclass(frozen=True)
class TimeFormat:
    patterns: tuple[str, ...] = ()
    """For strptime, the likeliest first. Empty if times are numbers."""
    scale: float = 1.0
    offset_s: float = 0.0
    dated: bool = False
    """It gives the date beyond doubt."""
    in_utc: bool = False

    @property
    def never_wraps(self) -> bool:
        """Unlike a time of day, or the time since a logger started."""
        return self.dated or any("%d" in pattern for pattern in self.patterns)

    def seconds(self, cell: str) -> float:
        """Since 1970, of a time that is written as text. NaN if it fits no pattern."""
        # strptime takes at most six decimals, and no zone without its minutes.
        text = _EXTRA_DECIMALS.sub("", cell)
        if "%z" in self.patterns[0] and re.search(r"[+-]\d\d$", text):
            text += "00"
        for pattern in self.patterns:
            with suppress(ValueError, re.error):
                time = datetime.strptime(text, pattern)
                return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        return math.nan

    def moment(self, seconds: float) -> datetime | None:
        with suppress(ValueError, OverflowError, OSError):
            if self.dated:
                return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=UTC if self.in_utc else None)
        return None


def numeric_format(numbers: Sequence[float], unit: Unit | None) -> TimeFormat:
    """Seconds, or smaller units, from 1970 or from any start."""
    typical = median(numbers)
    for scale in (1, 1e-3, 1e-6, 1e-9):
        if _EPOCH_RANGE_S[0] <= typical * scale < _EPOCH_RANGE_S[1] and (unit is None or unit.scale == scale):
            return TimeFormat(scale=scale, dated=True, in_utc=True)
    steps = [later - earlier for earlier, later in pairwise(numbers) if later > earlier]
    if unit is None and _SERIAL_DAYS[0] < typical < _SERIAL_DAYS[1] and steps and median(steps) < 600 / _DAY_S:
        return TimeFormat(scale=_DAY_S, offset_s=-_SERIAL_DAY_OF_EPOCH * _DAY_S, dated=True)
    return TimeFormat(scale=unit.scale if unit else 1)


def text_format(cells: Sequence[str]) -> TimeFormat | None:
    """Where day and month could be either way round, the reading under which the log is shortest."""
    matches = [match for cell in cells if (match := CLOCK.fullmatch(cell))]
    if not matches:
        return None
    typical = matches[len(matches) // 2]
    readings = []
    for date in _date_patterns(typical["date"]):
        patterns = _patterns(date, typical)
        times_s = map(TimeFormat(patterns).seconds, (match[0] for match in matches))
        if seconds := [time_s for time_s in times_s if not math.isnan(time_s)]:
            readings.append((-len(seconds), max(seconds) - min(seconds), patterns, seconds[0]))
    if not readings:
        return None
    fit, span_s, patterns, first_s = min(readings, key=lambda reading: reading[:2])
    doubtful = any(other[:2] == (fit, span_s) and other[3] != first_s for other in readings)
    has_year = "%y" in patterns[0].lower()
    return TimeFormat(patterns, dated=has_year and not doubtful, in_utc=patterns[0].endswith(("%z", "Z")))


def _date_patterns(date: str) -> Iterator[str]:
    pieces = re.split(r"(\d+|[A-Za-z]{3,})", date.replace("%", "%%"))
    tokens = pieces[1::2]
    names = [token for token in tokens if token.isalpha()]
    short_numbers = sum(token.isdigit() and len(token) <= 2 for token in tokens)
    year_first = bool(tokens) and tokens[0].isdigit() and len(tokens[0]) == 4
    orders = ["dy"] if names else ["md"] if year_first else ["dmy", "mdy", "ymd"]
    for order in orders:
        if short_numbers > len(order):
            continue
        numbers = iter(order)
        for place in range(1, len(pieces), 2):
            token = tokens[place // 2]
            if token.isalpha():
                code = "a" if len(names) > 1 and token == names[0] else "b"
                pieces[place] = f"%{code if len(token) == 3 else code.upper()}"
            else:
                pieces[place] = f"%{next(numbers)}" if len(token) <= 2 else "%Y%m%d" if len(token) == 8 else "%Y"
        yield "".join(pieces)


def _patterns(date: str, match: re.Match[str]) -> tuple[str, ...]:
    """With and without the parts that writers drop when they are zero."""
    if match["fraction"] and not match["second"] and not date:
        # A spreadsheet shows, and then saves, nvidia-smi's times as minutes and seconds.
        return (f"%M:%S{match['fraction'][0]}%f",)
    zone = match["zone"] or ""
    tail = re.sub(r"\w+", "%p", match["half"] or "") + re.sub(r"[+-].*", "%z", zone) + (" %Y" if match["year"] else "")
    head = f"{date}{'%I' if match['half'] else '%H'}:%M"
    fraction = (match["fraction"] or ".")[0] + "%f"
    ends = [f":%S{fraction}", ":%S", ""]
    ends.insert(0, ends.pop(0 if match["fraction"] else 1 if match["second"] else 2))
    return tuple(head + end + tail for end in ends)
