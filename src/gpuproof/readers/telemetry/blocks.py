"""A batch of a log's rows: their figures as columns, and their text for the few that must be looked at."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpuproof.record.timeline import Floats, Indices

_NEWLINE = ord("\n")
_NEIGHBOURS = 200
# Cells without decimals or a unit are compared by length, and only with the latest, since figures drift.
_LATEST_NEIGHBOURS = 16


class Block(Protocol):
    columns: dict[str, Floats]
    """`whole`, which is 1 for a row with the right number of cells, and those that `cells.Source` names."""

    def line(self, row: int) -> str: ...

    def line_number(self, row: int) -> int: ...


class Lines(NamedTuple):
    """Where each row stands in its block."""

    starts: Indices
    ends: Indices
    indices: Indices


@dataclass
class TextBlock:
    """Consecutive lines of the file, with a row for each that isn't empty."""

    data: bytes
    columns: dict[str, Floats]
    first_line_number: int = 1

    @cached_property
    def line_ends(self) -> int:
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == _NEWLINE))

    @cached_property
    def lines(self) -> Lines:
        ends = np.append(np.flatnonzero(np.frombuffer(self.data, np.uint8) == _NEWLINE), len(self.data))
        starts = np.concatenate(([0], ends[:-1] + 1))
        filled = np.flatnonzero(ends > starts)
        return Lines(starts[filled], ends[filled], filled)

    def line(self, row: int) -> str:
        return self.data[self.lines.starts[row] : self.lines.ends[row]].decode()

    def line_number(self, row: int) -> int:
        return self.first_line_number + int(self.lines.indices[row])

    def is_aligned(self) -> bool:
        """Whether the parser gave one row for each line."""
        rows = len(self.columns["whole"])
        return rows == self.line_ends + (not self.data.endswith(b"\n")) or rows == len(self.lines.indices)

    def ends_in_cut_cell(self, separator: str) -> bool:
        """Whether a last line with no line end has lost some of its last cell. Its neighbours show how one looks."""
        rows = len(self.columns["whole"])
        if self.data.endswith(b"\n") or rows < 2:
            return False
        neighbours = np.flatnonzero(self.columns["whole"][:-1] == 1)[-_NEIGHBOURS:]
        last, *others = (self.line(row).rpartition(separator)[2].strip() for row in [rows - 1, *neighbours[::-1]])
        if last in others or not others:
            return False
        if endings := set(map(_ending, others)) - {""}:
            return _ending(last) not in endings
        return len(last) < max(map(len, others[:_LATEST_NEIGHBOURS]))


def _ending(cell: str) -> str:
    """The form of a figure's decimals and unit: `.00 W` for `56.36 W`."""
    match = re.fullmatch(r"-?\d+((?:[.,]\d+)? ?[A-Za-z%]*)", cell)
    return re.sub(r"\d", "0", match[1]) if match else ""
