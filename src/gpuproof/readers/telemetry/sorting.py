"""A log's rows in order of time, however a spreadsheet or a database left them, in little memory.

Each block is sorted and put on disk. Then each stretch of time is gathered from all the blocks.
"""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

from gpuproof.files import explain_write_errors
from gpuproof.readers.telemetry.blocks import Block, TextBlock
from gpuproof.readers.telemetry.table import MAX_LINE_CHARS
from gpuproof.record.timeline import Floats

BLOCK_CELLS = 2**20
# One key in so many is kept in memory, to choose stretches of about one size.
_KEY_EVERY_ROWS = 64

Keys = NDArray[np.complex128]


@dataclass
class _SortedBlock:
    columns: dict[str, Floats]
    text: IO[bytes]
    """The lines, in their first order. Few are ever read, so only their places are sorted."""

    def line(self, row: int) -> str:
        self.text.seek(int(self.columns["line_start"][row]))
        return self.text.readline(MAX_LINE_CHARS).removesuffix(b"\n").decode(errors="replace")

    def line_number(self, row: int) -> int:
        return int(self.columns["line_number"][row])


class _RowsOnDisk:
    """Sorted runs of rows, one after another. A row starts with its time and its line number."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._names: list[str] = []
        self._runs: list[tuple[int, int]] = []
        """Each one's first row, and the row after its last."""
        self._sampled_keys: list[Keys] = []

    def add_run(self, columns: dict[str, Floats]) -> None:
        self._names = self._names or list(dict.fromkeys(["time", "line_number", *columns]))
        rows = _sorted(np.column_stack([columns[name] for name in self._names]))
        self._file.write(rows.data)
        start = self._runs[-1][1] if self._runs else 0
        self._runs.append((start, start + len(rows)))
        self._sampled_keys.append(_keys(rows[::_KEY_EVERY_ROWS]))

    def stretches(self) -> Generator[dict[str, Floats], None, None]:
        step = max(1, BLOCK_CELLS // len(self._names) // _KEY_EVERY_ROWS)
        borders = np.sort(np.concatenate(self._sampled_keys))[step::step]
        cuts_of_runs = [
            [start, *(start + np.searchsorted(_keys(self._read(start, end)), borders)).tolist(), end]
            for start, end in self._runs
        ]
        for number in range(len(borders) + 1):
            rows = _sorted(np.concatenate([self._read(cuts[number], cuts[number + 1]) for cuts in cuts_of_runs]))
            yield dict(zip(self._names, rows.T, strict=True))

    def _read(self, start: int, end: int) -> Floats:
        row_bytes = len(self._names) * np.dtype(np.float64).itemsize
        self._file.seek(start * row_bytes)
        return np.frombuffer(self._file.read((end - start) * row_bytes)).reshape(-1, len(self._names))


def in_order_of_time(blocks: Iterable[TextBlock]) -> Generator[Block, None, None]:
    """Rows with one time keep their order, and those with none come last."""
    with explain_write_errors(Path("a temporary file")), TemporaryFile() as text, TemporaryFile() as figures:
        rows = _RowsOnDisk(figures)
        for block in blocks:
            line_starts = text.tell() + block.lines.starts.astype(np.float64)
            line_numbers = block.first_line_number + block.lines.indices.astype(np.float64)
            rows.add_run(block.columns | {"line_start": line_starts, "line_number": line_numbers})
            text.write(block.data)
        for columns in rows.stretches():
            yield _SortedBlock(columns, text)


def _keys(rows: Floats) -> Keys:
    """NumPy orders complex numbers by their real parts and then by their imaginary ones: here time, then line."""
    return np.asarray(np.nan_to_num(rows[:, 0], nan=np.inf) + 1j * rows[:, 1])


def _sorted(rows: Floats) -> Floats:
    return rows.take(np.argsort(_keys(rows), kind="stable"), axis=0)
