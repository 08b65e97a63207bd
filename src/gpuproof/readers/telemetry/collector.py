"""Sorts the rows of a log by GPU, block after block."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpuproof.readers.samples import FIXED_LIMITS, possible_range
from gpuproof.readers.telemetry.blocks import Block
from gpuproof.readers.telemetry.layout import ERROR_COUNTERS, ERROR_FLAGS, IDENTITIES, Group, Layout, is_known
from gpuproof.readers.telemetry.notes import NotedRow
from gpuproof.readers.telemetry.numbering import NO_GPU, Gpus, Numbering
from gpuproof.readers.telemetry.skipped import GPU_IS_LOST, SkippedLines
from gpuproof.record.bucket_rows import BUCKET_FIELDS, SAMPLES_FIELD, BucketRows
from gpuproof.record.buckets import MAX_PHASE_CHANGES, PHASE, Buckets
from gpuproof.record.log_format import from_text
from gpuproof.record.telemetry import REASON_BITS, SENSORS, reasons_from_bits
from gpuproof.record.timeline import Floats, Indices, Mask, Timeline, needs_sorting

# A log with only these columns says nothing new in its text while its readings keep coming.
_UNCHANGING_TEXT = {*SENSORS, *IDENTITIES, "time", "date", "index", "bits"}
# Later than the year 5000: a garbled time.
_LATEST_TIME_S = 1e11
_MOST_CAVEATS = 10


class OutOfOrderError(Exception):
    """The rows must be sorted, and collected again."""


@dataclass
class GpuLog:
    buckets: Buckets
    cells: dict[str, str] = field(default_factory=dict)
    """By role, the latest cell that said something."""
    tallies: dict[str, tuple[float, float]] = field(default_factory=dict)
    samples: int = 0
    silent_rows: int = 0
    """Rows in which every reading is missing."""
    silent_at_end: int = 0
    usual_blanks: int = len(SENSORS) + len(REASON_BITS)
    """The fewest readings that a row has lacked."""
    last_line: str = ""
    lost_at_line: int | None = None

    def tally(self, role: str, first: float, highest: float) -> None:
        first, earlier = self.tallies.get(role, (first, 0))
        self.tallies[role] = float(first), float(max(earlier, highest))


class Collector:
    def __init__(self, name: str, layout: Layout, *, was_sorted: bool = False) -> None:
        self.name, self.layout, self.was_sorted = name, layout, was_sorted
        self.numbering = Numbering(name, layout)
        self.gpus: dict[int, GpuLog] = {}
        self.skipped = SkippedLines(name, layout)
        self.phase_names: dict[float, str] = {}
        self.caveats: dict[str, None] = {}
        self.noted_rows: list[NotedRow] = []
        self.bad_cells: Counter[int] = Counter()
        """By column, the figures that are unreadable or impossible."""
        self.first_time_s: float | None = None
        self._tallied = {*ERROR_COUNTERS, *ERROR_FLAGS, *(each.role for each in layout.unread)}

    def collect(self, blocks: Iterable[Block]) -> Self:
        block = None
        for block in blocks:
            self._add(block)
        if block and not self.was_sorted:
            self.skipped.inspect_end(block)
        for log in self.gpus.values():
            log.buckets.finish()
        # Sorting would interleave the runs of a log whose times start again.
        can_sort = self.layout.time_format and self.layout.time_format.never_wraps
        if can_sort and any(timeline.is_scattered or timeline.is_misjoined for timeline in self.timelines):
            raise OutOfOrderError
        return self

    @property
    def timelines(self) -> list[Timeline]:
        return [log.buckets.timeline for log in self.gpus.values() if log.buckets.timeline]

    def _add(self, block: Block) -> None:
        usable = block.columns["whole"] == 1
        time_s = block.columns.get("time", np.full(len(usable), np.nan))
        if time_format := self.layout.time_format:
            time_s = time_s * time_format.scale + time_format.offset_s
            usable &= np.abs(time_s) < _LATEST_TIME_S
        taken = np.zeros(len(usable), dtype=bool)
        for number, group in enumerate(self.layout.groups):
            columns = {name.partition(":")[2]: c for name, c in block.columns.items() if name.startswith(f"{number}:")}
            taken |= self._add_group(block, group, columns, time_s, usable)
        self.skipped.inspect(block, np.flatnonzero(~taken).tolist())

    def _add_group(self, block: Block, group: Group, columns: dict[str, Floats], time_s: Floats, usable: Mask) -> Mask:
        """The result marks the lines that were taken for rows."""
        readings = _readings(columns, group, usable, self.bad_cells)
        blanks = np.zeros(len(usable), dtype=np.int8)
        for column in readings.values():
            blanks += np.isnan(column)
        # Without a time or an index, only its readings show that a line is a row.
        is_row = usable if self.layout.time_format or "index" in columns else usable & (blanks < len(readings))
        gpus = self.numbering.gpus_of(block, group, columns | readings, time_s, is_row)
        self._note_texts(block, group, columns, gpus != NO_GPU)
        if "notes" in columns:
            for row in np.flatnonzero((gpus != NO_GPU) & (columns["notes"] == 1)).tolist():
                cell = self.layout.cells(group, block.line(row)).get("notes", "")
                self.noted_rows.append(NotedRow(int(gpus[row]), float(time_s[row]), block.line_number(row), cell))
        kept = readings | {name: column for name, column in columns.items() if name == PHASE or name in BUCKET_FIELDS}
        for gpu, rows in _rows_by_gpu(gpus):
            log = self.gpus.setdefault(gpu, GpuLog(BucketRows() if SAMPLES_FIELD in columns else Buckets()))
            silent = blanks[rows] == len(readings)
            self._inspect(log, block, group, rows, blanks[rows], silent)
            for role in columns.keys() & self._tallied:
                if len(counts := columns[role][rows[columns[role][rows] >= 0]]):
                    log.tally(role, counts[0], counts.max())
            if len(rows := rows[~silent]):
                self._keep(log, time_s.take(rows), {name: column.take(rows) for name, column in kept.items()})
        return np.asarray(gpus != NO_GPU)

    def _keep(self, log: GpuLog, time_s: Floats, columns: dict[str, Floats]) -> None:
        if needs_sorting(time_s):
            raise OutOfOrderError
        if self.first_time_s is None:
            self.first_time_s = float(time_s[0])
        log.samples += len(time_s)
        log.buckets.add(time_s - self.first_time_s, columns)

    def _note_texts(self, block: Block, group: Group, columns: dict[str, Floats], is_row: Mask) -> None:
        def text_of(role: str, row: int) -> str:
            return from_text(self.layout.cells(group, block.line(row)).get(role, ""))

        if PHASE in columns:
            phases = columns[PHASE]
            rows = np.flatnonzero(is_row)
            for row in rows[np.diff(phases[rows], prepend=np.nan) != 0][:MAX_PHASE_CHANGES]:
                if phases[row] not in self.phase_names:
                    self.phase_names[phases[row]] = text_of(PHASE, row)
        if "caveat" in columns:
            for row in np.flatnonzero(is_row & (columns["caveat"] == 1))[:_MOST_CAVEATS]:
                self.caveats[text_of("caveat", row)] = None

    def _inspect(
        self, log: GpuLog, block: Block, group: Group, rows: Indices, blanks: NDArray[np.int8], silent: Mask
    ) -> None:
        """Read the text of a few rows: the first, the emptiest and the last."""
        is_routine = log.samples and blanks.max() == log.usual_blanks and group.columns.keys() <= _UNCHANGING_TEXT
        log.usual_blanks = min(log.usual_blanks, int(blanks.min()))
        for row in () if is_routine else dict.fromkeys((rows[0], rows[blanks.argmax()], rows[-1])):
            log.last_line = block.line(row)
            cells = self.layout.cells(group, log.last_line)
            log.cells |= {role: cell for role, cell in cells.items() if is_known(cell)}
            for role in FIXED_LIMITS:
                if limit := self.layout.number(cells.get(role, "")):
                    log.tally(role, limit, limit)
            if log.lost_at_line is None and any(GPU_IS_LOST.search(cells.get(sensor, "")) for sensor in SENSORS):
                log.lost_at_line = block.line_number(row)
        if silent.any():
            self.skipped.count(int(silent.sum()), block.line_number(rows[silent.argmax()]), damaged=True)
            log.silent_rows += int(silent.sum())
        log.silent_at_end = log.silent_at_end + len(rows) if silent.all() else int(silent[::-1].argmin())


def _readings(columns: dict[str, Floats], group: Group, usable: Mask, bad_cells: Counter[int]) -> dict[str, Floats]:
    """Sensors in the record's units, and the driver's reasons from its mask and its flags together."""
    readings: dict[str, Floats] = {}
    for sensor in SENSORS:
        if sensor in columns:
            column, unit = columns[sensor], group.columns[sensor].unit
            if unit and unit.scale != 1:
                column = column * unit.scale + unit.offset
            low, high = possible_range(sensor)
            impossible = (column < low) | (column > high)
            if impossible.any():
                column = np.where(impossible, np.nan, column)
                bad_cells[group.columns[sensor].place] += int((impossible & usable).sum())
            readings[sensor] = column
    from_mask = reasons_from_bits(columns["bits"]) if "bits" in columns else {}
    for reason in REASON_BITS:
        if sources := [source[reason] for source in (from_mask, columns) if reason in source]:
            readings[reason] = np.fmax(*sources) if len(sources) > 1 else sources[0]
    return readings


def _rows_by_gpu(gpus: Gpus) -> list[tuple[int, Indices]]:
    """In the order in which the GPUs first appear."""
    order = np.argsort(gpus, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(gpus[order])) + 1)
    return [(int(gpus[rows[0]]), rows) for rows in sorted(parts, key=lambda rows: rows[0]) if gpus[rows[0]] != NO_GPU]
