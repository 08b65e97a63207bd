"""Lines to columns, one line at a time: all of a short log, and the odd lines of a long one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpuproof.readers.telemetry.blocks import TextBlock
from gpuproof.readers.telemetry.cells import Source, sources_of
from gpuproof.readers.telemetry.layout import Layout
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
        table, time_format = self.layout.table, self.layout.time_format
        rows = [table.cells(line) for line in lines]
        width, beyond = table.width, len(table.names)
        # A cell beyond the header's shows that two rows have run together.
        is_whole = [len(row) >= width and not any(row[beyond : beyond + 1]) for row in rows]
        rows = [row if whole else [""] * width for row, whole in zip(rows, is_whole, strict=True)]
        columns = self.combine(lambda source: np.array([source.read(row[source.column.place]) for row in rows], float))
        if time_format and time_format.patterns:
            times = (" ".join(row[column.place] for column in self.layout.time_columns) for row in rows)
            columns["time"] = np.array([time_format.seconds(time) for time in times], float)
        return columns | {"whole": np.array(is_whole, float)}

    def combine(self, values_of: Callable[[Source], Floats]) -> dict[str, Floats]:
        """A column for each name among the sources."""
        columns: dict[str, Floats] = {}
        for source in self.sources:
            values = values_of(source)
            columns[source.name] = np.fmax(columns[source.name], values) if source.name in columns else values
        return columns
