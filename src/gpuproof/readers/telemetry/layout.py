"""Which columns are read, and how their cells are spelt."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Literal

from gpuproof.readers.samples import COUNTS, FLAGS
from gpuproof.readers.telemetry.fields import UNITS, Field, Unit, field_named, reasons_named
from gpuproof.readers.telemetry.flags import COUNT, are_flags, reason_in, spell_out
from gpuproof.readers.telemetry.table import Table
from gpuproof.readers.telemetry.times import TimeFormat, numeric_format, text_format
from gpuproof.readers.telemetry.unread_columns import Alarm, alarm_of
from gpuproof.record.bucket_rows import BUCKET_FIELDS
from gpuproof.record.telemetry import REASON_BITS, SENSORS

IDENTITIES = ("uuid", "bus_id", "serial", "model")
COUNTER_PARTS = {
    "ecc_uncorrected_dram": "ecc_uncorrected",
    "ecc_uncorrected_sram": "ecc_uncorrected",
    "pages_retired_single": "pages_retired",
    "pages_retired_double": "pages_retired",
}
ERROR_COUNTERS = (*COUNTER_PARTS, *COUNTS)
ERROR_FLAGS = (*FLAGS, "reset_required")
_NUMBER = re.compile(r"([-+]?(?:\d[\d.,' \xa0\u202f]*\d|\d|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(°?[A-Za-z%]{0,7})")
_DECIMAL_COMMA = re.compile(r"-?[\d.]*\d,(\d{1,2}|\d{4,})(?![\d,.])")
_DECIMAL_POINT = re.compile(r"-?[\d,]*\d\.(\d{1,2}|\d{4,})(?![\d,.])")
_BARE_FIGURE = re.compile(r"-?\d+(\.\d+)?")
_MASK = re.compile(r"0[xX][\da-fA-F]+|\d+(\.0)?")
_NUMERIC_ROLES = {*SENSORS, *BUCKET_FIELDS, "default_power_limit_w"}
# With more rows than this, an `index` that never repeats numbers the rows and not the GPUs.
_MOST_GPUS_IN_A_SNAPSHOT = 16

Rows = Sequence[Sequence[str]]
BareType = Literal["int64", "float64"]


@dataclass(frozen=True)
class Column:
    place: int
    kind: Literal["number", "flag", "mask", "reason_names", "text"] = "text"
    suffix: str = ""
    """The unit as the cells write it."""
    unit: Unit | None = None
    bare_type: BareType | None = None
    """What would hold the cells that were sampled, if each of them is a number and nothing else."""
    is_negated: bool = False


@dataclass(frozen=True)
class Unread:
    """A column whose name is unknown, or whose unit or cells make no sense."""

    place: int
    name: str
    alarm: Alarm | None

    @property
    def role(self) -> str:
        return f"unread{self.place}"


@dataclass(frozen=True)
class Group:
    """The columns of one GPU, or of every GPU where each has rows of its own."""

    number: int | None
    columns: dict[str, Column]
    flags: list[tuple[str, Column]]
    """Several columns can give one reason."""

    @property
    def identity(self) -> str | None:
        """The role of the column that best tells its GPUs apart, for want of an index."""
        return next((role for role in IDENTITIES if role in self.columns), None)


@dataclass(frozen=True)
class Layout:
    table: Table
    groups: list[Group]
    time_columns: tuple[Column, ...]
    time_format: TimeFormat | None
    decimal_mark: str
    unread: list[Unread]
    cells_in_a_row: int
    """In most rows. A spreadsheet or a script may end each with empty ones."""

    def number(self, cell: str) -> float | None:
        return parse_number(cell, self.decimal_mark)

    def cells(self, group: Group, line: str) -> dict[str, str]:
        """By role."""
        cells = self.table.cells(line)
        return {role: cells[column.place] for role, column in group.columns.items() if column.place < len(cells)}


def is_known(cell: str) -> bool:
    """nvidia-smi puts whatever it can't tell in square brackets."""
    return bool(cell) and not cell.startswith("[") and cell.upper() not in ("N/A", "NA", "NAN", "NULL", "-")


def parse_number(cell: str, decimal_mark: str) -> float | None:
    match = _NUMBER.fullmatch(cell)
    if not match:
        return None
    digits = re.sub(rf"[^-+\deE{decimal_mark}]", "", match[1]).replace(",", ".")
    return float(digits) if digits.count(".") <= 1 else None


def lay_out(table: Table, rows: Rows) -> Layout:
    fields = _number_repeats(table.names)
    cells = {place: [row[place] for row in rows if place < len(row)] for place in fields}
    mark = _decimal_mark(table, [cell for p, field in fields.items() if field.role in SENSORS for cell in cells[p]])
    time_columns, time_format = _find_time(fields, cells, mark)
    unread = [] if time_format else [place for place, field in fields.items() if field.role == "time"]

    numbered: dict[int | None, Group] = defaultdict(lambda: Group(None, {}, []))
    for place, field in sorted(fields.items(), key=lambda item: item[1].rank):
        role, column = _describe(place, table.names[place], field, cells[place], mark)
        if column is None:
            unread += [place] if any(map(is_known, cells[place])) and role != "index" else []
        elif column.kind == "flag":
            numbered[field.group].flags.append((role, column))
        elif role not in numbered[field.group].columns or _is_empty(numbered[field.group].columns[role], cells):
            numbered[field.group].columns[role] = column
    shared = numbered.pop(None, Group(None, {}, []))
    labels = {role: column for role, column in shared.columns.items() if role not in (*SENSORS, "index", "bits")}
    groups = [
        Group(number, labels | group.columns, group.flags)
        for number, group in numbered.items()
        if group.flags or group.columns.keys() & SENSORS
    ]
    if groups:
        # Beside a group of columns for each GPU, these are of no GPU in particular.
        unread += [column.place for _, column in shared.flags]
        unread += [column.place for role, column in shared.columns.items() if role in (*SENSORS, "bits")]
    groups = groups or [shared]
    understood = fields.keys() - set(unread)
    usual_cells = mode(map(len, rows)) if rows else table.width
    return Layout(table, groups, time_columns, time_format, mark, _unread(table, rows, groups, understood), usual_cells)


def _unread(table: Table, rows: Rows, groups: Sequence[Group], understood: set[int]) -> list[Unread]:
    has_reasons = all("bits" in group.columns or "thermal" in dict(group.flags) for group in groups)
    unread = []
    for place, name in enumerate(table.names):
        if place not in understood and name not in ("", "-"):
            cells = [row[place] for row in rows if place < len(row) and is_known(row[place])]
            unread.append(Unread(place, name, alarm_of(name, cells, has_reasons=has_reasons)))
    return unread


def _is_empty(column: Column, cells: dict[int, list[str]]) -> bool:
    return column.kind == "number" and not any(map(_NUMBER.fullmatch, cells[column.place]))


def _number_repeats(names: Sequence[str]) -> dict[int, Field]:
    """The known columns. Where the same names come round again, each round is another GPU."""
    fields = {place: field for place, name in enumerate(names) if (field := field_named(name) or reasons_named(name))}
    sensors = [field for field in fields.values() if field.role in SENSORS]
    counts = Counter(names[place] for place, field in fields.items() if field.role in SENSORS)
    if counts and min(counts.values()) > 1:
        return {place: replace(field, group=names[:place].count(names[place])) for place, field in fields.items()}
    # pandas leaves the first round bare, and adds .1 and .2 to the others.
    if any(name.endswith(".1") for name in names) and all(field.group != 0 for field in sensors):
        return {place: replace(field, group=field.group or 0) for place, field in fields.items()}
    return fields


def _decimal_mark(table: Table, cells: Sequence[str]) -> str:
    commas, points = (sum(1 for cell in cells if pattern.match(cell)) for pattern in (_DECIMAL_COMMA, _DECIMAL_POINT))
    if commas or points:
        return "," if commas > points else "."
    return "," if table.separator == ";" and any("," in cell for cell in cells) else "."


def _find_time(
    fields: dict[int, Field], cells: dict[int, list[str]], mark: str
) -> tuple[tuple[Column, ...], TimeFormat | None]:
    dates = [place for place, field in fields.items() if field.role == "date"]
    times = sorted((place for place, field in fields.items() if field.role == "time"), key=lambda p: fields[p].rank)
    choices = [(date, time) for date in dates for time in times] + [(place,) for place in times + dates]
    for places in choices:
        texts = [" ".join(parts) for parts in zip(*(cells[place] for place in places), strict=False)]
        if time_format := text_format(texts[:: len(texts) // 24 + 1] + texts[-2:]):
            return tuple(map(Column, places)), time_format
    for place in times:
        own_mark = "," if any(map(_DECIMAL_COMMA.match, cells[place])) or mark == "," else "."
        numbers = [number for cell in cells[place] if (number := parse_number(cell, own_mark)) is not None]
        if numbers:
            column = Column(place, "number", bare_type=_bare_type(cells[place], "."))
            return (column,), numeric_format(numbers, fields[place].unit)
    return (), None


def _describe(place: int, name: str, field: Field, cells: Sequence[str], mark: str) -> tuple[str, Column | None]:
    """The role may change once the cells are seen: `gpu` can hold an index, a UUID or a model."""
    known = list(filter(is_known, cells))
    if field.role == "index":
        return _describe_index(place, known)
    if field.role in IDENTITIES and not known:
        return field.role, None
    if field.role in REASON_BITS:
        is_flag = not COUNT.search(spell_out(name)) and (not known or are_flags(known, REASON_BITS[field.role]))
        return field.role, Column(place, "flag", is_negated=field.is_negated) if is_flag else None
    if field.role == "bits":
        return "bits", _describe_reasons(place, name, known)
    if field.role == "power_limit_w" and _is_cap_flag(name, known):
        return "power_cap", Column(place, "flag")
    if field.role in _NUMERIC_ROLES:
        column = _describe_number(place, field, known, mark)
        return field.role, column and replace(column, bare_type=_bare_type(cells, mark))
    return field.role, Column(place)


def _bare_type(cells: Sequence[str], mark: str) -> BareType | None:
    if all(map(str.isdigit, cells)):
        return "int64"
    return "float64" if mark == "." and all(map(_BARE_FIGURE.fullmatch, cells)) else None


def _is_cap_flag(name: str, cells: Sequence[str]) -> bool:
    """`power_cap` may hold watts or a flag, and a virtual GPU gives a limit of 0."""
    return are_flags(cells) and ("cap" in name.lower() or not all(cell.startswith("0") for cell in cells))


def _describe_reasons(place: int, name: str, cells: Sequence[str]) -> Column | None:
    """A mask that was read as names would seem to give no reason at all, so a few garbled cells don't decide."""
    is_hex = any(cell.lower().startswith("0x") for cell in cells)
    is_called_mask = re.search("reason|mask|bits", name, re.IGNORECASE)
    if not is_hex and not is_called_mask and (set(cells) <= {"0", "1"} or COUNT.search(spell_out(name))):
        # A plain `throttled` says whether, and `throttle_events` how often, but neither says why.
        return None
    if not field_named(name) and not _fit_unknown_mask(name, cells, is_hex=is_hex):
        return None
    if 2 * sum(map(bool, map(_MASK.fullmatch, cells))) >= len(cells):
        return Column(place, "mask")
    are_words = 2 * sum(not cell[0].isdigit() for cell in cells) > len(cells)
    return Column(place, "reason_names") if are_words and not are_flags(cells) else None


def _fit_unknown_mask(name: str, cells: Sequence[str], *, is_hex: bool) -> bool:
    """Under an unknown name, figures may be a count, and words may name reasons that gpuproof doesn't know."""
    if all(map(_MASK.fullmatch, cells)):
        return bool(cells) and (is_hex or bool(re.search("mask|bits", name, re.IGNORECASE)))
    return any(map(reason_in, cells))


def _describe_index(place: int, cells: Sequence[str]) -> tuple[str, Column | None]:
    typical = Counter(cells).most_common(1)[0][0] if cells else ""
    if re.fullmatch(r"(gpu|cuda|card|nvidia)?[ :_#-]?\d+([.,]0)?", typical, re.IGNORECASE):
        numbers_rows = len(set(cells)) > max(_MOST_GPUS_IN_A_SNAPSHOT, 0.9 * len(cells))
        return "index", None if numbers_rows else Column(
            place, "number", bare_type="int64" if typical.isdigit() else None
        )
    if typical.startswith(("GPU-", "MIG-")):
        return "uuid", Column(place)
    return "bus_id" if re.fullmatch(r"[\da-fA-F:]+\.\d", typical) else "model", Column(place) if typical else None


def _describe_number(place: int, field: Field, cells: Sequence[str], mark: str) -> Column | None:
    matches = [match for cell in cells if (match := _NUMBER.fullmatch(cell))]
    if not matches:
        return None if any(re.search(r"\d", cell) for cell in cells) else Column(place, "number", unit=field.unit)
    suffix = Counter(match[2] for match in matches).most_common(1)[0][0]
    unit = UNITS.get(suffix.lstrip("°").lower(), field.unit)
    if field.role.endswith("utilisation_percent") and unit is None:
        numbers = [parse_number(match[0], mark) or 0 for match in matches]
        if max(numbers) <= 1 and any(0 < number < 1 for number in numbers):
            unit = Unit("percent", 100)
    return Column(place, "number", suffix, unit)
