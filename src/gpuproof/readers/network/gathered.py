"""One file with the ports, or the perftest runs, of many hosts, as pdsh and clush gather them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from gpuproof.errors import InputError
from gpuproof.hostlist import expand
from gpuproof.readers.formats import readers_of
from gpuproof.readers.hosts import HEADING
from gpuproof.readers.network import FORMATS
from gpuproof.readers.prefixes import split_prefix
from gpuproof.readers.reader import Document
from gpuproof.record.network import MAX_NODES

_NAMES = {name for name, _, _ in FORMATS}
_Lines = dict[int, str]
"""By their index in the document."""


def split_gathered(document: Document) -> tuple[dict[str, Document], Document] | None:
    """Each host's output, and the lines that are left. None unless several hosts printed these formats and no other."""
    by_host: dict[str, Document] = {}
    taken: set[int] = set()
    for hosts, lines in (_under_headings(document) or _after_labels(document)).items():
        own = _excerpt(document, lines)
        formats = {reader.format for reader in readers_of(own)}
        if formats - _NAMES:
            return None
        if formats:
            # Hosts that printed the same share a heading.
            by_host |= {host: replace(own) for host in _expanded(hosts)}
            taken.update(lines)
    if len(by_host) < 2:
        return None
    left = {index: line for index, line in enumerate(document.lines) if index not in taken}
    return by_host, _excerpt(document, left)


def _expanded(hosts: str) -> list[str]:
    if "[" in hosts or "," in hosts:
        with suppress(InputError):
            if len(names := expand(hosts)) <= MAX_NODES:
                return names
    return [hosts]


def _under_headings(document: Document) -> dict[str, _Lines]:
    _, *pieces = parts = HEADING.split(document.text)
    by_hosts: dict[str, _Lines] = defaultdict(dict)
    start = parts[0].count("\n")
    for hosts, text in zip(pieces[::2], pieces[1::2], strict=True):
        # The hosts' names are the second of the heading's three lines.
        by_hosts[hosts] |= {start + 1: ""} | dict(enumerate(text.split("\n")[1:-1], start + 3))
        start += 2 + text.count("\n")
    if by_hosts:
        by_hosts[hosts][start] = document.lines[start] if text else ""
    return by_hosts


def _after_labels(document: Document) -> dict[str, _Lines]:
    by_host: dict[str, _Lines] = defaultdict(dict)
    for index, line in enumerate(document.lines):
        if (split := split_prefix(line)) and split[0].host:
            by_host[split[0].host][index] = split[1]
    return by_host


def _excerpt(document: Document, lines: _Lines) -> Document:
    places = [document.place(index) for index in lines]
    text = "".join(f"{line}\n" for line in lines.values())
    return replace(document, text=text, places=[*places, max(places, default=0)], whole=True, fences=())
