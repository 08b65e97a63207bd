"""What each kind of cell means, as a number. NaN stands for no reading."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from gpuproof.readers.telemetry.flags import flag_value
from gpuproof.readers.telemetry.layout import ERROR_COUNTERS, ERROR_FLAGS, Column, Group, Layout
from gpuproof.record.bucket_rows import BUCKET_FIELDS
from gpuproof.record.telemetry import REASON_BITS, SENSORS

# What nvidia-smi writes after each kind of figure. A log may gain or lose these when it is restarted.
_USUAL_SUFFIXES = {"percent": "%", "mib": "MiB", "w": "W", "mhz": "MHz"}
# What drivers and scripts write in place of a figure.
_NO_READING = re.compile(
    r"^[\W_]*(na|null|none)?[\W_]*$|^\[|N/A|err|unknown|support|permission|lost|reset", re.IGNORECASE
)
_NO_REASONS = re.compile("N/A|Error|is lost|Not Supported")
_REASON_WORDS = {
    "user_clocks": "app",
    "power_cap": "power.?cap|sw.?power",
    "hardware_slowdown": "hw.?slow",
    "thermal": "therm",
    "power_brake": "brake",
}
_WHOLE_NUMBER = re.compile(r"(?P<hex>0[xX][\da-fA-F]{1,16})|(?P<decimal>[-+]?\d{1,20})(\.0*)?")
_NAMED_INDEX = re.compile(r"\D{0,8}(\d{1,4})([.,]0)?")
_KNOWN_BITS = sum(REASON_BITS.values())
# A float holds every whole number below this.
_LABELS = 2**53


@dataclass(frozen=True)
class Source:
    """A column of the file, and how it becomes one of a block."""

    name: str
    """`time`, or `GROUP:ROLE`. Of several sources with one name, the highest value counts."""
    column: Column
    read: Callable[[str], float]
    """Of a cell without spaces around it."""
    is_figure: bool = False
    """A cell of digits, perhaps with decimals and the column's suffix, means just that number."""


def sources_of(layout: Layout) -> list[Source]:
    """All but a time that is written as text."""
    sources = []
    if layout.time_format and not layout.time_format.patterns:
        read = partial(_numeric_time, decimal_mark=layout.decimal_mark)
        sources.append(Source("time", layout.time_columns[0], read, is_figure=True))
    for number, group in enumerate(layout.groups):
        sources += _sources_of_group(f"{number}:", group, layout.decimal_mark)
    for unread in layout.unread:
        if alarm := unread.alarm:
            is_figure = not alarm.raised and layout.decimal_mark == "."
            sources.append(Source(f"0:{unread.role}", Column(unread.place), alarm.level, is_figure))
    return sources


def _sources_of_group(prefix: str, group: Group, decimal_mark: str) -> Iterator[Source]:
    for role, column in group.columns.items():
        name = prefix + role
        if role in SENSORS or role in BUCKET_FIELDS:
            usual_suffix = _USUAL_SUFFIXES.get(role.rpartition("_")[2], "")
            read = partial(_figure, suffix=column.suffix, usual_suffix=usual_suffix, decimal_mark=decimal_mark)
            yield Source(name, column, read, is_figure=True)
        elif role == "index":
            yield Source(name, column, _index)
        elif role == group.identity and "index" not in group.columns:
            yield Source(f"{prefix}identity", column, _label)
        elif role == "bits":
            yield Source(name, column, _mask if column.kind == "mask" else _mask_of_names)
        elif role in ERROR_COUNTERS:
            yield Source(name, column, _count)
        elif role in ERROR_FLAGS:
            yield Source(name, column, _flag)
        elif role == "phase":
            yield Source(name, column, _label)
        elif role in ("caveat", "notes"):
            yield Source(name, column, bool)
    for reason, column in group.flags:
        yield Source(prefix + reason, column, _negated_flag if column.is_negated else _flag)


def _first_number(*spellings: str) -> float | None:
    for spelling in spellings:
        try:
            return float(spelling)
        except ValueError:
            continue
    return None


def _with_decimal_point(text: str, decimal_mark: str) -> str:
    return text.replace(".", "").replace(",", ".") if decimal_mark == "," else text.replace(",", "")


def _figure(cell: str, suffix: str, usual_suffix: str, decimal_mark: str) -> float:
    """Infinity for a figure that can't be read, so that it is counted."""
    digits = _with_decimal_point(cell.replace(suffix, ""), decimal_mark)
    number = _first_number(digits.replace(usual_suffix, "").replace("'", "").replace(" ", ""))
    if number is None and (number := _whole_number(cell)) is None:
        return math.nan if _NO_READING.search(cell) else math.inf
    return number


def _numeric_time(cell: str, decimal_mark: str) -> float:
    number = _first_number(cell, _with_decimal_point(cell, decimal_mark))
    return math.nan if number is None else number


def _whole_number(cell: str) -> int | None:
    if match := _WHOLE_NUMBER.fullmatch(cell):
        return int(cell, 16) if match["hex"] else int(match["decimal"])
    # A spreadsheet writes large counts as 1.2E+11.
    number = _first_number(cell)
    return round(number) if number is not None and abs(number) < 2**63 else None


def _count(cell: str) -> float:
    number = _whole_number(cell)
    return math.nan if number is None or number >= 2**63 else number


def _index(cell: str) -> float:
    """Also of `cuda:3`."""
    if _WHOLE_NUMBER.fullmatch(cell):
        return _count(cell)
    match = _NAMED_INDEX.fullmatch(cell)
    return int(match[1]) if match else math.nan


def _label(cell: str) -> float:
    """A number that stands for this text."""
    return hash(cell) % _LABELS


def _flag(cell: str) -> float:
    number = _whole_number(cell)
    return flag_value(cell) if number is None or number < 0 else number > 0


def _negated_flag(cell: str) -> float:
    return 1 - _flag(cell)


def _mask(cell: str) -> float:
    number = _whole_number(cell)
    return math.nan if number is None or number < 0 else number & _KNOWN_BITS


def _mask_of_names(cell: str) -> float:
    if _NO_REASONS.search(cell):
        return math.nan
    return sum(bit for reason, bit in REASON_BITS.items() if re.search(_REASON_WORDS[reason], cell, re.IGNORECASE))
