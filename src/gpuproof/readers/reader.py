"""What a reader is given, and what it must offer."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from gpuproof.readers.json_limits import decode_json
from gpuproof.record.base import Origin
from gpuproof.record.record import Record
from gpuproof.record.run import Omission
from gpuproof.text import count_of

if TYPE_CHECKING:
    from gpuproof.readers.sections import Section

Format = tuple[str, str, tuple[str, ...]]
"""A format's name, its module, and phrases in lower case of which any excerpt of it has one."""
_QUOTE_CHARACTERS = 160
_SHORT_CHARACTERS = 100_000
GIVE_ALL = "Give the whole output, as it was printed."


@dataclass(frozen=True, eq=False)
class Document:
    """A file's text, without colour codes and quoting."""

    name: str
    text: str
    """Only the start of the file, if it is too large to hold."""
    path: Path
    """The whole file as plain UTF-8, for a reader that streams. A pipe, gzip or UTF-16 has been copied there."""
    columns: Sequence[str] | None = None
    """The user's names for the columns of a log that has no header."""
    whole: bool = True
    """Whether `text` is all of the file. If it is, `path` may still hold colour codes, quoting or gzip."""
    places: Sequence[int] | None = None
    """Each line's index in the file, if `text` lacks the rows of a log, or what was sifted from a long file."""
    repeats: Mapping[int, int] = field(default_factory=dict)
    """By a line's index in the file, how many later lines told the same, and were left out of `text`."""
    searched_lines: int = 0
    """How many lines of a very long file were left out of `text` because a search found nothing in them."""
    fences: Sequence[int] = ()
    """The indices of the lines on which Markdown's blocks of code opened and closed, in turn."""
    omissions: Sequence[Omission] = ()
    """What was taken out of `text` before any reader saw it."""
    claimed: set[int] = field(default_factory=set, init=False)
    """The indices of the lines that a reader has understood or reported, whatever words they hold."""
    left_over: dict[int, str] = field(default_factory=dict, init=False)
    """By index, the lines that a reader that streams has passed over. Another reader may know them."""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def lowered(self) -> str:
        """The text in lower case. A search for a phrase in it is many times quicker than a pattern."""
        return self.text.lower()

    def mentions(self, phrase: str) -> bool:
        """Whether the text holds this phrase, which is in lower case. Readers ask for hundreds that it doesn't."""
        if len(self.text) > _SHORT_CHARACTERS and not all(line in self._wording for line in _without_digits(phrase)):
            return False
        return phrase in self.lowered

    @cached_property
    def _wording(self) -> bytes:
        """Each different line once. Without their digits, a long log has few."""
        return b"\n".join(set(_without_digits(self.lowered)))

    @cached_property
    def sections(self) -> "list[Section]":
        # Loading a record needs none of its patterns.
        from gpuproof.readers.sections import cut_into_sections

        return cut_into_sections(self.lines)

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, max(offset, 0))

    def lines_with(self, phrases: Iterable[str]) -> list[int]:
        """The indices, in order, of the lines that hold any of these phrases, which are in lower case."""
        present = filter(self.mentions, phrases)
        offsets = [found.start() for phrase in present for found in re.finditer(re.escape(phrase), self.lowered)]
        indices: dict[int, None] = {}
        index = previous = 0
        for offset in sorted(offsets):
            index += self.lowered.count("\n", previous, offset)
            indices[index], previous = None, offset
        return list(indices)

    def claim_json(self, line_index: int, text: str) -> Any:
        """The JSON value at the start of `text`, which starts on this line."""
        value, end = decode_json(text)
        shares_last_line = bool(text[end:].partition("\n")[0].strip(" \t,}]"))
        self.claimed.update(range(line_index, line_index + text.count("\n", 0, end) + (not shares_last_line)))
        return value

    def count(self, *line_indices: int) -> int:
        """How many of the file's lines these stand for."""
        return sum(1 + self.repeats.get(self.place(index), 0) for index in line_indices)

    def place(self, line_index: int) -> int:
        """Its index in the file."""
        return self.places[line_index] if self.places else line_index

    def origin(self, line_index: int | None = None) -> Origin:
        """The place of `lines[line_index]`."""
        if line_index is None:
            return Origin(file=self.name)
        return Origin(file=self.name, line=self.place(line_index) + 1)

    def note(self, text: str, line_index: int | None = None) -> Omission:
        """Something that is left out, and can hide no fault."""
        return Omission(text=text, origin=self.origin(line_index))

    def gap(self, text: str, line_index: int | None = None) -> Omission:
        """Something that is missing or unread, and might hide a fault. The text says what would settle it."""
        return Omission(text=text, blocks_pass=True, leaves_warn=True, origin=self.origin(line_index))

    def failure(self, text: str, line_index: int) -> Omission:
        """On this line a tool gave up, or the driver reported an error."""
        self.claimed.add(line_index)
        return Omission(text=text, blocks_pass=True, origin=self.origin(line_index))

    def damaged(self, line_indices: Sequence[int], noun: str) -> list[Omission]:
        """One gap for all the lines that couldn't be read, if there are any."""
        self.claimed.update(line_indices)
        text = f"{count_of(self.count(*line_indices), noun)}, the first on this line, couldn't be read. {GIVE_ALL}"
        return [self.gap(text, index) for index in line_indices[:1]]


@dataclass(frozen=True)
class Reader:
    """A file may hold several tools' output: each reader that recognises it takes its own part."""

    format: str
    recognises: Callable[[Document], bool]
    read: Callable[[Document], Record | list[Record]]
    """A benchmark gives a record for each run, so that a good run can't hide a bad one."""
    prints: re.Pattern[str] = re.compile("$")
    """How the tool's routine lines start. They count as read without being claimed, unless they report an error."""
    streams: bool = False
    """It reads from `Document.path`, so the limit on a file's size doesn't apply."""
    cuda_order: bool = False
    """It numbers GPUs as CUDA does, which puts the fastest first, not as nvidia-smi does."""
    failures: tuple[str, ...] = ()
    """Phrases in lower case that it heeds in any line below its tool's output, though they aren't the tool's own."""


@dataclass(frozen=True)
class Log:
    """What lets a reader's lines be sifted from a long file. The patterns are in RE2's syntax, and ignore case."""

    reader: Reader
    start: str
    """How its lines start. One that has none of the clues is claimed by the reader, and tells it nothing."""
    clues: str
    kind_of: Callable[[str], Hashable | None]
    """Of a line with a clue. Later lines of the same kind are only counted. None if it must be read where it stands."""


def is_unfinished_work(omission: Omission) -> bool:
    return omission.blocks_pass and not omission.leaves_warn


def _without_digits(text: str) -> list[bytes]:
    """Its lines."""
    return text.encode(errors="replace").translate(None, b"0123456789").split(b"\n")


def quote(text: str) -> str:
    """In double quotes, by which redaction knows another program's words."""
    return f'"{excerpt(text)}"'


def excerpt(text: str, most_characters: int = _QUOTE_CHARACTERS) -> str:
    """The start of the text, fit to stand in double quotes."""
    return shorten(text[: 4 * most_characters].replace('"', "'"), most_characters, placeholder=" ...")
