"""The rows of which each subsystem's table is made, and what a line that fits one says."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from gpuproof.readers.reader import Document
from gpuproof.readers.stamps import stamp_of

BUS_ID = r"(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-9a-f])?"
ADDRESS = rf"(?P<address>{BUS_ID})"
# The kernel starts a device's message with its driver and address, and then any interface's or service's name.
_DEVICE = re.compile(r"(?<![\w-])([\w-]{1,32}+) ([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])(?:[ :][\w.-]{1,32})?: ")
_SEARCH_COMMAND = re.compile(r"""\b[efz]?grep [-"']""")


class Use(Enum):
    EVENT = auto()
    """The line is understood by itself."""
    DETAIL = auto()
    """It adds to an event whose kind starts with the sign's. Without such an event, it is not understood."""
    BACKGROUND = auto()
    """It tells how the host is built or when it started, whatever else it says."""


@dataclass(frozen=True, eq=False)
class Sign:
    """A message, in lower case. A line fits the first sign in a table that it can."""

    kind: str
    words: str
    """Every such line has them. They are quick to look for, and pick the line out of a long file."""
    pattern: str = ""
    """If the words aren't enough. Lines are counted together if they agree in its named groups."""
    _: KW_ONLY
    use: Use = Use.EVENT
    in_order: bool = False
    """Its place among the other lines matters, so a long file keeps every such line."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


class Topic(NamedTuple):
    """All that is taken from a line, but for the first and the last of those that agree in it."""

    sign: Sign
    host: str | None
    driver: str | None
    address: str | None
    """The pattern's group of that name, or else the device that logged the line."""
    fields: tuple[tuple[str, str | None], ...]


def topic_of(line: str, lowered: str, signs: Sequence[Sign]) -> Topic | None:
    for sign in signs:
        if sign.words in lowered and (match := sign.regex.search(lowered)):
            if "grep " in lowered and _SEARCH_COMMAND.search(lowered):
                return None
            fields = match.groupdict()
            driver, address = None, fields.pop("address", None)
            if address is None and (device := _DEVICE.search(lowered)):
                driver, address = device.groups()
            return Topic(sign, host_of(line), driver, address, tuple(fields.items()))
    return None


def has_event(document: Document, signs: Sequence[Sign]) -> bool:
    """Whether a line of the text tells of an event."""
    present = [sign for sign in signs if sign.use == Use.EVENT and document.mentions(sign.words)]
    return bool(present) and any(topic_of(line, line, present) for line in document.lowered.split("\n"))


def host_of(line: str) -> str | None:
    # dmesg names no host, and its stamps all differ, which would defeat the cache.
    if line.startswith("["):
        return None
    start = line[: line.find(": ") + len(": ")]
    # pdsh's label comes before the stamp.
    return stamp_of(line).host if start.count(" ") == 1 and line.startswith("[", len(start)) else _host_in(start)


@lru_cache(maxsize=1024)
def _host_in(start: str) -> str | None:
    return stamp_of(start).host


def card_at(bus_id: str) -> str:
    """As Xid lines spell a GPU's address: without the function, and without the zeros that NVML puts first."""
    return re.sub(r"^0000(?=[0-9a-f]{4}:)", "", bus_id.lower().partition(".")[0])


def clues_of(signs: Sequence[Sign]) -> list[str]:
    """Patterns that find every line that may fit one of the signs."""
    return [re.escape(words) for words in dict.fromkeys(sign.words for sign in signs)]
