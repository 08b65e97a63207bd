"""A block of a long log to columns, by Arrow's CSV reader. It gives what `LineParser` would, many times sooner.

Arrow hands over each column as its different cells, and an index into them for each row. So the meaning of a cell is
worked out once, however often it comes.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gpuproof.readers.arrow_arrays import as_numpy
from gpuproof.readers.telemetry.arrow_cells import read_each, read_figures, read_times
from gpuproof.readers.telemetry.blocks import TextBlock
from gpuproof.readers.telemetry.cells import Source
from gpuproof.readers.telemetry.layout import Layout
from gpuproof.readers.telemetry.line_parser import LineParser
from gpuproof.record.timeline import Floats

_DISTINCT_CELLS = pa.dictionary(pa.int32(), pa.string())
# Fewer different figures than this are quicker to look up one by one than to convert together.
_MANY_FIGURES = 300


class ArrowParser:
    """Several threads may use one at once."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._by_line = LineParser(layout)
        self._has_text_times = bool(layout.time_format and layout.time_format.patterns)
        self._names = [str(place) for place in range(layout.cells_in_a_row)]
        self._beyond_header = self._names[len(layout.table.names) :][:1]
        columns = [source.column for source in self._by_line.sources]
        self._types = dict.fromkeys([*(str(each.place) for each in columns), *self._beyond_header], _DISTINCT_CELLS)
        if self._has_text_times:
            self._types |= {str(column.place): pa.string() for column in layout.time_columns}
        self._bare_types = {str(column.place): column.bare_type for column in columns if column.bare_type}
        """The columns that Arrow converts as it reads, which is quicker, until one cell isn't a bare number."""

    def parse(self, data: bytes) -> TextBlock:
        if b'"' not in data:
            return TextBlock(data, self._parse(data))
        # Arrow knows a quote only as the first character of a cell.
        separator = self._layout.table.separator
        text = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        block = TextBlock(data, self._parse(text))
        if not block.is_aligned():
            mended = "\n".join(map(self._with_quotes_closed, text.decode().split("\n")))
            block.columns = self._parse(mended.encode())
        return block if block.is_aligned() else self._by_line.parse(data)

    def _with_quotes_closed(self, line: str) -> str:
        """An open quote would swallow the lines after it."""
        if line.count('"') % 2 == 0:
            return line
        table = self._layout.table
        return table.separator.join('"' + cell.replace('"', '""') + '"' for cell in table.cells(line))

    def _parse(self, data: bytes) -> dict[str, Floats]:
        if self._bare_types:
            with suppress(pa.ArrowInvalid):
                return self._parse_as(self._types | self._bare_types, data)
            self._bare_types = {}
        return self._parse_as(self._types, data)

    def _parse_as(self, types: Mapping[str, pa.DataType | str], data: bytes) -> dict[str, Floats]:
        odd_lines: dict[int, str] = {}

        def set_aside(row: csv.InvalidRow) -> str:
            # An open quote makes one row of several lines. The block then lacks rows, which `parse` notices.
            odd_lines[row.number - 1] = row.text.partition("\n")[0]
            return "skip"

        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self._layout.table.separator,
                quote_char='"' if b'"' in data else False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[], check_utf8=False),
        )
        if not table.num_rows:
            return self._by_line.columns_of(odd_lines.values())
        columns = self._columns_of({name: _in_one_piece(table[name]) for name in types}, table.num_rows)
        if odd_lines:
            # They have too few cells or too many. Each goes back to its place among the others.
            odd_columns = self._by_line.columns_of(odd_lines.values())
            places = np.array(list(odd_lines)) - np.arange(len(odd_lines))
            columns = {name: np.insert(column, places, odd_columns[name]) for name, column in columns.items()}
        return columns

    def _columns_of(self, cells: Mapping[str, pa.Array], rows: int) -> dict[str, Floats]:
        columns = self._by_line.combine(lambda source: self._values_of(source, cells[str(source.column.place)]))
        if self._layout.time_format and self._has_text_times:
            parts = [cells[str(column.place)] for column in self._layout.time_columns]
            columns["time"] = read_times(parts, self._layout.time_format)
        columns["whole"] = np.ones(rows)
        for name in self._beyond_header:
            columns["whole"] = read_each(cells[name], lambda cell: not cell)
        return columns

    def _values_of(self, source: Source, cells: pa.Array) -> Floats:
        if not pa.types.is_dictionary(cells.type):
            return as_numpy(cells).astype(np.float64)
        if source.is_figure and len(cells.dictionary) > _MANY_FIGURES:
            return read_figures(cells, source.column.suffix, self._layout.decimal_mark, source.read)
        return read_each(cells, source.read)


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
