"""From the blocks of a long text to the lines that can change what is read from it.

Long stretches of blank lines are left out. So are a log's routine lines, and those that repeat an earlier one, which
are counted. Every other line is held, with its place in the file, and is read as in a short file. A file that is too
long for that goes through `prose_sieve` first.
"""

import re
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gpuproof.errors import InputError
from gpuproof.readers.formats import phrases_of_others, readers_of
from gpuproof.readers.kernel import kernel_log
from gpuproof.readers.opening import require_within_limit
from gpuproof.readers.pasted import clean, fences_in
from gpuproof.readers.prose_sieve import Lines, ProseSieve
from gpuproof.readers.reader import Document, Log
from gpuproof.readers.telemetry.table import has_query_header

# Up to this size every line of prose is weighed, which takes about a second for each 2 MB.
READ_IN_FULL_CHARACTERS = 8_000_000
# Each costs about 200 bytes. A loop of `nvidia-smi -q` reaches the limit on a file's size first.
MAX_HELD_LINES = 5_000_000
# Readers look this far above and below a line.
_CONTEXT_LINES = 3
_BLANK_STRETCH = re.compile(rf"\n(?:[ \t]*+\n){{{2 * _CONTEXT_LINES}}}([ \t\n]*\n)")
# `clean` would change such a line, so a search of it as it stands proves nothing.
_NEEDS_CLEANING = r"[^\t -~]|```|</?(?:pre|code)>"
# A reader may quote the first line of a kind, and leave the others to be counted as unread.
_HELD_OF_A_KIND = 2
# A block is searched if one of its last lines is a log's.
_LAST_LINES = 20

Mask = NDArray[np.bool_]


def sift(start: Document, blocks: Iterable[str]) -> Document:
    """The whole of the document that begins with `start`. The blocks, joined by line ends, are its text."""
    held: list[Lines] = []
    held_lines = held_characters = 0
    is_very_long, blocks = _look_ahead(iter(blocks))
    sieve = _LogSieve(kernel_log.LOG, start)
    prose = ProseSieve(start, sieve.is_log) if is_very_long else None
    for block in prose.sift(blocks) if prose else _numbered(blocks):
        could_sift = sieve.can_sift
        lines = sieve.sift(_without_blank_stretches(block))
        if sieve.can_sift and not could_sift:
            # The line that shows a log for what it is may come last, after a flood of others.
            held = sieve.sift_earlier(held)
            held_lines = sum(len(earlier.places) for earlier in held)
            held_characters = sum(len(earlier.text) + 1 for earlier in held)
        held.append(lines)
        held_lines += len(lines.places)
        held_characters += len(lines.text) + 1
        _require_few_enough(start.name, held_lines, held_characters - 1)
    text = "\n".join(lines.text for lines in held)
    places = array("q", b"".join(lines.places.tobytes() for lines in held))
    held.clear()
    document = replace(start, text=clean(text), whole=True, places=places, fences=fences_in(text))
    if prose is None:
        return replace(document, repeats=sieve.repeats)
    return replace(document, repeats=sieve.repeats + prose.repeats, searched_lines=prose.searched_lines)


def _look_ahead(blocks: Iterator[str]) -> tuple[bool, Iterator[str]]:
    """Whether the text is too long to read in full, and all of its blocks."""
    first_blocks, size = [], 0
    for block in blocks:
        first_blocks.append(block)
        size += len(block)
        if size > READ_IN_FULL_CHARACTERS:
            break
    return size > READ_IN_FULL_CHARACTERS, chain(first_blocks, blocks)


def _numbered(blocks: Iterable[str]) -> Iterator[Lines]:
    place = 0
    for block in blocks:
        line_count = block.count("\n") + 1
        yield Lines(block, np.arange(place, place + line_count))
        place += line_count


def _require_few_enough(name: str, held_lines: int, held_characters: int) -> None:
    require_within_limit(name, held_characters)
    if held_lines > MAX_HELD_LINES:
        raise InputError(
            f"{name} has more than {MAX_HELD_LINES:,} lines, the limit for all but telemetry logs and "
            "the routine lines of kernel logs and jobs. Cut out the part that matters."
        )


def _without_blank_stretches(lines: Lines) -> Lines:
    block = lines.text
    texts, places = [], []
    position = place = 0
    for stretch in _BLANK_STRETCH.finditer(block):
        texts.append(block[position : stretch.start(1)])
        line_count = texts[-1].count("\n")
        places.append(lines.places[place : place + line_count])
        position, place = stretch.end(), place + line_count + stretch[1].count("\n")
    texts.append(block[position:])
    places.append(lines.places[place:])
    return Lines("".join(texts), np.concatenate(places))


class _LogSieve:
    """Takes a file's blocks in order, and leaves out the lines of a log that tell nothing new."""

    def __init__(self, log: Log, start: Document) -> None:
        self.repeats: Counter[int] = Counter()
        """As `Document.repeats`."""
        self._start = start
        self._log = log
        self._reader = log.reader
        self._is_recognised = False
        self._is_in_telemetry = False
        self._held: dict[Hashable, list[int]] = {}
        """By kind, the places of the lines that are held since the last line that wasn't the log's."""

    @property
    def can_sift(self) -> bool:
        return self._is_recognised and not self._is_in_telemetry

    def sift_earlier(self, blocks: list[Lines]) -> list[Lines]:
        """The blocks that were held whole before the log was recognised."""
        sifted = [self.sift(block) for block in blocks]
        self._held.clear()
        return sifted

    def is_log(self, block: str) -> bool:
        last_lines = block.rsplit("\n", _LAST_LINES)[-_LAST_LINES:]
        return any(re.match(self._log.start, line, re.IGNORECASE) for line in last_lines)

    def sift(self, lines: Lines) -> Lines:
        is_log = self.is_log(lines.text)
        if is_log and self.can_sift:
            return self._sifted(lines)
        # Scripts stamp their lines too. Those are prose, unless the reader knows the file, and so this block is held.
        if is_log and not self._is_recognised:
            self._is_recognised = self._reader.recognises(self._document(lines.text))
        self._is_in_telemetry = self._is_in_telemetry or has_query_header(self._document(lines.text))
        self._held.clear()
        return lines

    def _sifted(self, block: Lines) -> Lines:
        lines = block.text.split("\n")
        is_logged, has_clue = self._search(block.text)
        is_picked = has_clue | ~is_logged
        picked = np.flatnonzero(is_picked).tolist()
        # Every line below a telemetry log's header is counted as a row, and so none may be left out.
        if has_query_header(self._document("\n".join(lines[index] for index in picked))):
            self._is_in_telemetry = True
            return block
        is_logged &= ~self._for_others(lines, is_logged & has_clue)
        is_held = np.zeros(len(lines), bool)
        # The lines next to these are in other blocks.
        is_held[[0, -1]] = True
        folded: dict[int, int] = {}
        for index in picked:
            if not is_logged[index]:
                # It may be a command, and each command's output is counted apart.
                self._held.clear()
                is_held[index] = True
            elif (original := self._original_of(lines[index], int(block.places[index]))) is None:
                is_held[index] = True
            else:
                folded[index] = original
        is_held = _with_context(is_held)
        self.repeats.update(original for index, original in folded.items() if not is_held[index])
        return Lines("\n".join(lines[index] for index in np.flatnonzero(is_held).tolist()), block.places[is_held])

    def _original_of(self, line: str, place: int) -> int | None:
        """The place of the line that this one repeats. If there is none, later lines may repeat this one."""
        if (kind := self._log.kind_of(line)) is None:
            return None
        held = self._held.setdefault(kind, [])
        if len(held) == _HELD_OF_A_KIND:
            return held[-1]
        held.append(place)
        return None

    def _for_others(self, lines: list[str], has_clue: Mask) -> Mask:
        """The log's lines that another reader may take, as when a job's errors went to the journal."""
        document = self._document("\n".join(lines[index] for index in np.flatnonzero(has_clue).tolist()))
        if any(reader is not self._reader and not reader.streams for reader in readers_of(document)):
            return has_clue
        return np.zeros_like(has_clue)

    def _search(self, text: str) -> tuple[Mask, Mask]:
        """For each line, whether it is the log's alone, and whether a reader may have a use for it."""
        from gpuproof.readers.arrow_arrays import search_lines

        has_start, is_odd, has_clue = search_lines(text, self._patterns)
        return has_start & ~is_odd, has_clue

    @cached_property
    def _patterns(self) -> list[str]:
        """For the start of the log's lines, for what makes one of them more than the log's, and for the clues."""
        signs, failures = phrases_of_others(self._reader)
        return [
            rf"(?i)^(?:{self._log.start}|\s*$)",
            "(?i)" + "|".join([_NEEDS_CLEANING, *map(re.escape, failures)]),
            "(?i)" + "|".join([self._log.clues, *map(re.escape, signs)]),
        ]

    def _document(self, text: str) -> Document:
        return Document(self._start.name, text + "\n", self._start.path)


def _with_context(is_held: Mask) -> Mask:
    near = np.convolve(is_held, np.ones(2 * _CONTEXT_LINES + 1, bool))
    return near[_CONTEXT_LINES:-_CONTEXT_LINES].astype(bool)
