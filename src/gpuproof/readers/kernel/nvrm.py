"""NVIDIA's driver: Xids, GPUs that fell off the bus, and GPUs that it couldn't start."""

import re
from collections import defaultdict

from gpuproof.readers.kernel.host_log import MESSAGE_CHARACTERS, HostLog, Tally, ends_of, last_of
from gpuproof.readers.kernel.signs import ADDRESS, BUS_ID, Sign, card_at
from gpuproof.record.health import FALLEN_OFF_BUS, Xid

XID, LOSS, DAMAGED_XID = "xid", "loss", "damaged xid"
_UNNAMED_LOSS = "loss of the GPU named above"
_START_FAILED, _MISMATCH = "nvidia-start-failed", "nvidia-version-mismatch"
_TAKEN, _LOADED = "nvidia-gpus-taken", "driver loaded"

_XID_START = rf"(?P<switch>s?)xid \((?:pci:)?{ADDRESS}(?: [^)]{{0,60}})?\): (?P<code>\d{{1,6}}),\s*"
# What the rest of the line may say, in any order. Python skips quickly to a word that follows a greedy `.*`.
_FATAL = r"(?=(?:.*fatal\b(?<=\b(?<!non-)(?P<fatal>fatal)))?)"
_CAUSE = r"(?=(?:.*caused by previous xid (?P<cause>\d{1,6}))?)"
# Xid 154 asks for a reset, or says that none is needed any more.
_NEW_ACTION = r"(?=(?:.*gpu recovery action changed .{0,80}? to (?P<action>.*\S))?)"

SIGNS = (
    Sign(XID, "xid (", _XID_START + _FATAL + _CAUSE + _NEW_ACTION),
    # The driver doesn't always log an Xid when a GPU falls off the bus.
    Sign(LOSS, "fallen off the bus", rf"gpu .{{0,40}}?{ADDRESS}.{{0,200}}fallen off the bus"),
    Sign(_UNNAMED_LOSS, "fallen off the bus", rf"(?:nvrm: |{BUS_ID}).{{0,200}}fallen off the bus", in_order=True),
    # A quote after it shows a pasted command that searches the log.
    Sign(DAMAGED_XID, "xid (", r"""(?:nvrm: |\bs)xid \((?!["'])"""),
    Sign(_START_FAILED, "rminitadapter failed", rf"(?:{ADDRESS}: )?rminitadapter failed"),
    Sign(_START_FAILED, "rm_init_adapter failed", rf"(?:{ADDRESS}: )?rm_init_adapter failed"),
    Sign(_START_FAILED, "nvidia: probe of ", rf"nvidia: probe of {ADDRESS} failed"),
    Sign(_START_FAILED, "probe with driver nvidia failed"),
    Sign(_START_FAILED, "nvidia probe routine failed"),
    Sign(_MISMATCH, "nvrm: api mismatch", in_order=True),
    Sign(_TAKEN, "nvidia probe routine was not called", in_order=True),
    Sign(_LOADED, "nvrm: loading nvidia", in_order=True),
)

_BEFORE_MESSAGE = re.compile(rf".*?{_XID_START}(?:.*?(?=gpu recovery action changed))?", re.IGNORECASE)
_NO_PROCESS = re.compile(r"pid='<unknown>', name=<unknown>, ", re.IGNORECASE)
_NAMED_GPU = re.compile(rf"gpu .*?({BUS_ID})", re.IGNORECASE)
# One message about a lost GPU names it two lines before it says so.
_LINES_BACK = 3


def read(log: HostLog) -> None:
    xids = _logged_xids(log)
    xids += _xids_told_otherwise(log, {(xid.bus_id, xid.code) for xid in xids})
    log.record.xids += xids
    lost = {xid.bus_id for xid in xids if xid.code == FALLEN_OFF_BUS}
    for card, tallies in log.by_card(_START_FAILED).items():
        # A GPU that is off the bus can't start, which adds nothing.
        if not (card in lost or (card is None and lost)):
            log.report(_START_FAILED, tallies, card)
    # A host may keep some GPUs for its VMs, and the driver then loads for the others.
    if last_of(log.of(_TAKEN)) > max([last_of(log.of(_LOADED)), *log.boots]):
        log.report(_TAKEN, log.of(_TAKEN))
    mismatches = log.of(_MISMATCH)
    if mismatches and log.is_before_last_boot(last_of(mismatches)):
        log.note("The driver's library and kernel module differed in version until a reboot.", last_of(mismatches))
    else:
        log.report(_MISMATCH, mismatches)


def _logged_xids(log: HostLog) -> list[Xid]:
    alike: dict[object, list[Tally]] = defaultdict(list)
    for tally in log.of(XID):
        alike[tally["switch"], tally.card, tally["code"], tally["fatal"], tally["action"]].append(tally)
    xids = []
    for tallies in alike.values():
        first = tallies[0]
        message = _BEFORE_MESSAGE.sub("", log.document.lines[first.indices[0]], count=1)
        xids.append(
            Xid(
                code=int(first["code"]),
                bus_id=first.card,
                nvswitch=bool(first["switch"]),
                fatal=bool(first["fatal"]),
                message=_NO_PROCESS.sub("", message).strip()[:MESSAGE_CHARACTERS] or None,
                **log.logged(ends_of(tallies), log.count(tallies)),
            )
        )
    return xids


def _xids_told_otherwise(log: HostLog, logged: set[tuple[str | None, int]]) -> list[Xid]:
    """An excerpt may show only the clean-up after an Xid, and a loss may have no Xid at all."""
    lines: dict[tuple[str | None, int], list[int]] = defaultdict(list)
    for tally in log.of(XID):
        if tally["cause"]:
            lines[tally.card, int(tally["cause"])].append(tally.indices[0])
    for tally in log.of(LOSS):
        lines[tally.card, FALLEN_OFF_BUS].append(tally.indices[0])
    for tally in log.of(_UNNAMED_LOSS):
        for index in tally.indices:
            lines[tally.card or _gpu_named_above(log, index), FALLEN_OFF_BUS].append(index)
    return [
        Xid(code=code, bus_id=card, **log.logged(indices, count=1))
        for (card, code), indices in lines.items()
        if (card, code) not in logged
    ]


def _gpu_named_above(log: HostLog, index: int) -> str | None:
    for line in reversed(log.document.lines[max(index - _LINES_BACK, 0) : index + 1]):
        if named := _NAMED_GPU.search(line):
            return card_at(named[1])
    return None
