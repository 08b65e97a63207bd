"""Lines to columns, one line at a time: all of a short log, and the odd lines of a long one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpuproof.readers.telemetry.blocks import TextBlock
from gpuproof.readers.telemetry.cells import Source, sources_of
from gpuproof.readers.telemetry.layout import Layout, Rows
from gpuproof.record.timeline import Floats

# For each column. Most have far fewer different cells.
_REMEMBERED_CELLS = 2**12


class LineParser:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.sources = [replace(each, read=lru_cache(_REMEMBERED_CELLS)(each.read)) for each in sources_of(layout)]

    def parse(self, data: bytes) -> TextBlock:
        return TextBlock(data, self.columns_of(line for line in data.decode().split("\n") if line))

    def columns_of(self, lines: Iterable[str]) -> dict[str, Floats]:
        table = self.layout.table
        width, beyond = table.width, len(table.names)
        is_whole, rows = [], []
        for row in map(table.cells, lines):
            # A cell beyond the header's shows that two rows have run together.
            is_whole.append(len(row) >= width and not any(row[beyond : beyond + 1]))
            if is_whole[-1]:
                rows.append(row)
        columns = {"whole": np.array(is_whole, float)}
        for name, values in self._columns_of_whole(rows).items():
            columns[name] = np.full(len(is_whole), np.nan)
            columns[name][columns["whole"] == 1] = values
        return columns

    def _columns_of_whole(self, rows: Rows) -> dict[str, Floats]:
        columns = self.combine(lambda source: np.array([source.read(row[source.column.place]) for row in rows], float))
        if (time_format := self.layout.time_format) and time_format.patterns:
            times = (" ".join(row[column.place] for column in self.layout.time_columns) for row in rows)
            columns["time"] = np.array([time_format.seconds(time) for time in times], float)
        return columns

    def combine(self, values_of: Callable[[Source], Floats]) -> dict[str, Floats]:
        """A column for each name among the sources."""
        columns: dict[str, Floats] = {}
        for source in self.sources:
            values = values_of(source)
            columns[source.name] = np.fmax(columns[source.name], values) if source.name in columns else values
        return columns
