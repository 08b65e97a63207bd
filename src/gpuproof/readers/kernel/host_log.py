"""One host's lines of a log, tallied by what they say, and the events that are made of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuproof.readers.kernel.line_starts import minute_of, without_stamp
from gpuproof.readers.kernel.signs import Sign, Topic, Use, card_at, topic_of
from gpuproof.readers.reader import Document
from gpuproof.readers.stamps import stamp_of
from gpuproof.record.events import Event, Moment
from gpuproof.record.record import Record
from gpuproof.text import count_of

BOOT = "boot"
_JOURNAL_BOOT = "boot of any host"
BOOT_SIGNS = (
    Sign(BOOT, "linux version ", r"(?:^|[\];:] ?)linux version \d", use=Use.BACKGROUND, in_order=True),
    Sign(_JOURNAL_BOOT, "-- reboot --", use=Use.BACKGROUND, in_order=True),
    Sign(_JOURNAL_BOOT, "-- boot ", r"^-- boot [0-9a-f]{32} --", use=Use.BACKGROUND, in_order=True),
)
DAY_S = 86_400
MESSAGE_CHARACTERS = 200
_KEPT_IN_A_MINUTE = 2
# Sound hardware corrects an error now and then. A storm is this many, if they came at least this many to a day,
STORM_ERRORS = 20
# or this many, however long they took: one stray error long before would hide the rate of a burst.
CERTAIN_STORM_ERRORS = 200


@dataclass(eq=False)
class Tally:
    """The lines that say the same. A long file keeps only the first two of each minute, and counts the others."""

    topic: Topic
    indices: list[int] = field(default_factory=list)
    last: int = -1
    """The index of the last line that any file would keep, so that its length changes nothing."""
    _by_minute: Counter[str] = field(default_factory=Counter)

    def add(self, index: int, line: str) -> None:
        self.indices.append(index)
        minute = minute_of(line)
        self._by_minute[minute] += 1
        if self.topic.sign.in_order or self._by_minute[minute] <= _KEPT_IN_A_MINUTE:
            self.last = index

    @property
    def kind(self) -> str:
        return self.topic.sign.kind

    @property
    def address(self) -> str | None:
        return self.topic.address

    @property
    def card(self) -> str | None:
        return card_at(self.address) if self.address else None

    def __getitem__(self, group: str) -> str:
        """What the sign's pattern found. Empty if it found nothing."""
        return dict(self.topic.fields).get(group) or ""


class HostLog:
    def __init__(self, document: Document, record: Record, host: str | None, tallies: list[Tally]) -> None:
        self.document = document
        self.record = record
        """What is read goes here, for all hosts."""
        self.host = host
        self.tallies = tallies
        self.boots = sorted(index for tally in self.of(BOOT, _JOURNAL_BOOT) for index in tally.indices)
        """The indices of the lines on which the host started."""
        self._last_boot = max(self.boots, default=-1)

    def of(self, *kinds: str) -> list[Tally]:
        return [tally for tally in self.tallies if tally.kind in kinds and tally.topic.sign.use != Use.DETAIL]

    def by_card(self, *kinds: str) -> dict[str | None, list[Tally]]:
        """A driver names the card in only some of its lines about one event. The others then add nothing."""
        cards: dict[str | None, list[Tally]] = defaultdict(list)
        for tally in self.of(*kinds):
            cards[tally.card].append(tally)
        if len(cards) > 1:
            cards.pop(None, None)
        return cards

    def is_before_last_boot(self, index: int) -> bool:
        return index < self._last_boot

    def stamp_at(self, index: int) -> Moment | None:
        return stamp_of(self.document.lines[index]).moment

    def moment_at(self, index: int) -> Moment | None:
        """Uptime starts again at each boot, so only that of the last boot can be compared with other lines'."""
        moment = self.stamp_at(index)
        if moment and self.is_before_last_boot(index):
            return moment.model_copy(update={"uptime_s": None}) if moment.time else None
        return moment

    def logged(self, indices: Sequence[int], count: int) -> dict[str, Any]:
        """Where and when these lines were logged, as the fields of an event or an Xid."""
        first, last = min(indices), max(indices)
        moment, last_moment = self.moment_at(first), self.moment_at(last)
        if count == 1 or (seconds_between(moment, last_moment) or 0) < 0:
            last_moment = None
        origin = self.document.origin(first)
        return {"origin": origin, "host": self.host, "moment": moment, "last_moment": last_moment, "count": count}

    def count(self, tallies: Iterable[Tally]) -> int:
        """One event is often told in several messages, so the commonest message gives the count."""
        counts: Counter[Sign] = Counter()
        for tally in tallies:
            counts[tally.topic.sign] += self.document.count(*tally.indices) * int(tally["errors"] or 1)
        return max(counts.values())

    def message_at(self, index: int) -> str:
        return without_stamp(self.document.lines[index]).replace('"', "'")[:MESSAGE_CHARACTERS]

    def report(self, kind: str, tallies: Sequence[Tally], bus_id: str | None = None) -> None:
        """One event for all these lines, in the words of the sign that comes first in its table."""
        if tallies:
            logged = self.logged(ends_of(tallies), self.count(tallies))
            quoted = tallies[0].indices[0]
            logged |= {"origin": self.document.origin(quoted), "message": self.message_at(quoted)}
            self.record.events.append(Event(kind=kind, bus_id=bus_id, **logged))

    def report_corrected(self, storm: str, tallies: Sequence[Tally], where: str, bus_id: str | None = None) -> None:
        """Errors that the hardware corrected are an event only if they are a storm."""
        if not tallies:
            return
        count, ends = self.count(tallies), ends_of(tallies)
        span_s = seconds_between(self.moment_at(min(ends)), self.moment_at(max(ends))) or 0
        if count >= min(STORM_ERRORS * max(span_s / DAY_S, 1), CERTAIN_STORM_ERRORS):
            self.report(storm, tallies, bus_id)
        else:
            self.note(f"The kernel logged {count_of(count, 'corrected error')} {where}. So few are normal.", min(ends))

    def note(self, text: str, index: int) -> None:
        self.record.omissions.append(self.document.note(text, index))

    def claim_details(self) -> None:
        events = {tally.kind for tally in self.tallies if tally.topic.sign.use == Use.EVENT}
        for tally in self.tallies:
            if tally.topic.sign.use == Use.DETAIL and any(kind.startswith(tally.kind) for kind in events):
                self.document.claimed.update(tally.indices)


def host_logs(document: Document, record: Record, signs: Sequence[Sign]) -> list[HostLog]:
    """The lines that fit a sign, for each host that wrote some. Those that are understood are claimed."""
    tallies: dict[Topic, Tally] = {}
    # A whole text is searched many times faster than its lines are, and most signs aren't in it.
    present = [sign for sign in signs if document.mentions(sign.words)]
    for index, lowered in enumerate(document.lowered.split("\n")):
        if topic := topic_of(document.lines[index], lowered, present):
            if topic not in tallies:
                tallies[topic] = Tally(topic)
            tallies[topic].add(index, document.lines[index])
            if topic.sign.use == Use.EVENT or topic.sign.kind == _JOURNAL_BOOT:
                document.claimed.add(index)
    by_host: dict[str | None, list[Tally]] = defaultdict(list)
    shared: list[Tally] = []
    for tally in tallies.values():
        (shared if tally.kind == _JOURNAL_BOOT else by_host[tally.topic.host]).append(tally)
    logs = []
    for host, own in by_host.items():
        own.sort(key=lambda tally: present.index(tally.topic.sign))
        logs.append(HostLog(document, record, host, own + shared))
        logs[-1].claim_details()
    return logs


def ends_of(tallies: Iterable[Tally]) -> list[int]:
    """The indices of the first and the last line of each."""
    return [index for tally in tallies for index in (tally.indices[0], tally.last)]


def last_of(tallies: Iterable[Tally]) -> int:
    """The index of the last line, or -1 if there is none."""
    return max(ends_of(tallies), default=-1)


def seconds_between(earlier: Moment | None, later: Moment | None) -> float | None:
    """None if their clocks can't be compared."""
    if earlier is None or later is None:
        return None
    if earlier.time and later.time and bool(earlier.time.tzinfo) == bool(later.time.tzinfo):
        return (later.time - earlier.time).total_seconds() if earlier.has_year == later.has_year else None
    if earlier.uptime_s is not None and later.uptime_s is not None:
        return later.uptime_s - earlier.uptime_s
    return None
