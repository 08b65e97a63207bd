"""From the notes in a log of `watch` to error counters, Xids and the way in which the job ended."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gpuproof.readers.reader import Document
from gpuproof.readers.samples import health_fields
from gpuproof.readers.telemetry.times import TimeFormat
from gpuproof.record import watch_notes as words
from gpuproof.record.base import Origin
from gpuproof.record.events import Moment
from gpuproof.record.health import Health, Xid
from gpuproof.record.record import Record
from gpuproof.record.run import Omission
from gpuproof.text import join_with_and, name_gpus

_MOST_NAMED = 4
_MOST_DIGITS = 20
_NO_XIDS = "Xid errors, which the driver didn't deliver. Look for them in the kernel log."
_NO_END = (
    "The recording has no end, so the job's exit status and the errors counted meanwhile are unknown. If `watch` was "
    "killed, or the node went down, run `gpuproof health` there."
)
_BROKEN = "The recording broke off, as the driver hung or failed. Look for Xid errors in the kernel log."


@dataclass(frozen=True)
class NotedRow:
    gpu: int
    time_s: float
    line_number: int
    cell: str


def add_notes(record: Record, document: Document, rows: Sequence[NotedRow], time_format: TimeFormat | None) -> None:
    notes = _Notes(document)
    for row in rows:
        time = time_format.moment(row.time_s) if time_format else None
        notes.read(row, Moment(time=time) if time else None)
    record.xids += notes.xids.values()
    for looks in notes.looks.values():
        record.health += _before_and_after(looks)
    for status, moment, origin in notes.endings:
        event = words.ending_event(status, moment, _meanwhile(notes, record))
        record.events.append(event.model_copy(update={"origin": origin}))
    record.omissions += notes.omissions()


class _Notes:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.xids: dict[tuple[int, int], Xid] = {}
        self.looks: dict[int, list[tuple[float, Health]]] = defaultdict(list)
        """Each GPU's, with their times."""
        self.endings: list[tuple[int, Moment | None, Origin]] = []
        self.states: list[str] = []
        """Of the recording, in order."""
        self.misses_xids = False
        self._damaged: list[int] = []

    def read(self, row: NotedRow, moment: Moment | None) -> None:
        origin = self._document.origin(row.line_number - 1)
        counts, action = {}, None
        for name, value in words.parse_notes(row.cell):
            number = int(value) if value.isascii() and value.isdigit() and len(value) <= _MOST_DIGITS else None
            if name in words.ERROR_COUNTS and number is not None:
                counts[name] = number
            elif name == words.XID and number is not None:
                self._add_xid(Xid(code=number, gpu=row.gpu, moment=moment, origin=origin))
            elif name in (words.EXIT_STATUS, words.SIGNAL) and number:
                self.endings.append((number if name == words.EXIT_STATUS else -number, moment, origin))
            elif name == words.RECOVERY_ACTION and value:
                action = value
            elif name == words.RECORDING and value in (words.STARTED, words.ENDED, words.BROKEN):
                self.states.append(value)
            elif (name, value) == (words.XIDS, words.UNAVAILABLE):
                self.misses_xids = True
            else:
                self._damaged.append(row.line_number - 1)
        if counts or action:
            look = Health(gpu=row.gpu, origin=self._document.origin(), recovery_action=action, **health_fields(counts))
            self.looks[row.gpu].append((row.time_s, look))

    def _add_xid(self, xid: Xid) -> None:
        first = self.xids.setdefault((xid.gpu or 0, xid.code), xid)
        if first is not xid:
            first.count, first.last_moment = first.count + 1, xid.moment

    def omissions(self) -> list[Omission]:
        omissions = self._document.damaged(sorted(set(self._damaged)), "note")
        if words.BROKEN in self.states:
            omissions.append(Omission(text=_BROKEN, blocks_pass=True, origin=self._document.origin()))
        elif (words.STARTED, words.STARTED) in pairwise([*self.states, words.STARTED]):
            # Logs may have been joined, so any start must be followed by its end.
            omissions.append(Omission(text=_NO_END, blocks_pass=True, origin=self._document.origin()))
        if self.misses_xids:
            omissions.append(self._document.note(_NO_XIDS))
        return omissions


def _before_and_after(looks: Sequence[tuple[float, Health]]) -> list[Health]:
    """Every later look is held against the first, so that a reset in between hides nothing."""
    (first_s, first), *later = looks
    pairs = []
    for time_s, look in later:
        elapsed_s = round(time_s - first_s, 3) if time_s > first_s else None
        pairs.append(first.model_copy(update={"moment": "before"}))
        pairs.append(look.model_copy(update={"moment": "after", "elapsed_s": elapsed_s}))
    return pairs or [first]


def _meanwhile(notes: _Notes, record: Record) -> str:
    """`the driver logged no Xid, and no error counter rose`."""
    if notes.xids:
        xids = f"the driver logged {_some([f'Xid {code} on GPU {gpu}' for gpu, code in notes.xids])}"
    elif notes.misses_xids or words.BROKEN in notes.states:
        xids = "Xids couldn't be watched"
    else:
        xids = "the driver logged no Xid"
    compared = {gpu: [look for _, look in looks] for gpu, looks in notes.looks.items() if len(looks) > 1}
    rises = [rise for gpu, looks in compared.items() for rise in _rises(gpu, looks)]
    if rises:
        return f"{xids}, and {_some(rises)}"
    if not compared:
        return f"{xids}, and error counters couldn't be read"
    where = f" on {name_gpus(compared)}" if len(compared) < len(record.gpus) else ""
    return f"{xids}, and no error counter rose{where}"


def _rises(gpu: int, looks: Sequence[Health]) -> list[str]:
    rises = []
    for name, label in words.ERROR_COUNTS.items():
        counts = [count for look in looks if (count := getattr(look, name)) is not None]
        if counts and max(counts) > counts[0]:
            rises.append(f"{label} rose by {max(counts) - counts[0]:,} on GPU {gpu}")
    return rises


def _some(phrases: Sequence[str]) -> str:
    more = [f"{len(phrases) - _MOST_NAMED} more"] if len(phrases) > _MOST_NAMED else []
    return join_with_and([*phrases[:_MOST_NAMED], *more])
