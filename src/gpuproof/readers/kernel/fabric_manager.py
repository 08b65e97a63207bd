"""Fabric Manager's log, and its lines in the journal or in `systemctl status`."""

import re
from collections import defaultdict
from functools import partial

from gpuproof.readers.error_lines import reports_error
from gpuproof.readers.kernel.host_log import MESSAGE_CHARACTERS, HostLog, Tally, ends_of, host_logs, last_of
from gpuproof.readers.kernel.line_starts import FABRIC_MANAGER_STAMP, without_stamp
from gpuproof.readers.kernel.signs import ADDRESS, Sign, has_event
from gpuproof.readers.reader import Document, Reader
from gpuproof.record.events import Event
from gpuproof.record.health import Xid
from gpuproof.record.record import Record

_MISMATCH, _ABORTED, _EXITED = "fabric-manager-mismatch", "fabric-manager-aborted", "fabric-manager-exited"
_LINK_FAILED, _MULTICAST = "fabric-manager-link-failed", "fabric-manager-multicast"
_SXID, _STARTED, _NOTHING_TO_DO = "sxid", "fabric-manager-started", "fabric-manager-nothing-to-do"
_JOB_FAILED = "systemctl start failed"

_SERVICE = "nvidia-fabricmanager.service: "
# Which came last, a failure or a start, decides what these mean.
_sign = partial(Sign, in_order=True)
SIGNS = (
    Sign(
        _SXID,
        "detected nvswitch ",
        rf"detected nvswitch (?P<grade>(?:non-)?fatal) error (?P<code>\d{{1,6}})\b(?:.{{0,60}}?bus id {ADDRESS})?",
    ),
    _sign(_NOTHING_TO_DO, "nv_warn_nothing_to_do", r"nvswitch"),
    _sign(_MISMATCH, "fabric manager nvidia gpu driver interface version", r"n't match|not match"),
    _sign(_ABORTED, "aborting fabric manager"),
    _sign(_ABORTED, "request to query nvswitch device information", r"failed with error"),
    _sign(_ABORTED, "failed to ", r"(?:fabricmanager\[\d+\]:|\[tid \d+\]) failed to (?:open|initialize) .{0,60}driver"),
    _sign(_LINK_FAILED, "nvlink initialization failed"),
    _sign(_LINK_FAILED, "failed to train", r"\[tid \d+\]|fabricmanager"),
    _sign(_MULTICAST, "failed to find the gpu handle"),
    _sign(_MULTICAST, "all gpus in the partition need to be reset"),
    _sign(_EXITED, _SERVICE + "failed with result"),
    _sign(_EXITED, "failed to start ", r"failed to start (?:nvidia-fabricmanager|nvidia fabric manager)"),
    _sign(_EXITED, "fabricmanager.cfg", r"failed! exit code"),
    _sign(_EXITED, _SERVICE, r"process exited, code=\w+,? status=[1-9]"),
    _sign(_JOB_FAILED, "job for nvidia-fabricmanager.service failed"),
    _sign(_STARTED, "successfully configured all the available ", r"nvswitches"),
    _sign(_STARTED, "started ", r"started (?:nvidia-fabricmanager|nvidia fabric manager)"),
)

_OWN_LINE = r"fabricmanager(?:-start\.sh)?\[\d+\]: "
# `systemctl status` names the unit, and describes it in the lines below.
_UNIT = re.compile(r"^\W{0,4}nvidia-fabricmanager\.service - .*")
_UNIT_FIELD = re.compile(
    r" *(?:(?:loaded|drop-in|active|invocation|duration|docs|process|main pid|tasks|memory|cpu|cgroup): "
    r"|[\u2514\u251c])"
)
_CLUE = re.compile(rf"{FABRIC_MANAGER_STAMP}|{_OWN_LINE}|{_UNIT.pattern}", re.MULTILINE)
_ROUTINE = re.compile(
    r"\] \[(?:info|debug)\] \[tid \d+\]|^message payload details:|^fabric manager log initializing"
    r"|^ *index: \d+ +physical id|(?:starting|stopping|stopped) nvidia.fabric ?manager"
    r"|nvidia-fabricmanager.service: (?:deactivated succ|succeeded|consumed |killing process)"
    r"|^see .systemctl status nvidia-fabricmanager"
)


def _recognises(document: Document) -> bool:
    return bool(_CLUE.search(document.lowered)) or has_event(document, SIGNS)


def _read(document: Document) -> Record:
    record = Record()
    lines = document.lowered.split("\n")
    for index, line in enumerate(lines):
        if _ROUTINE.search(line) or (re.search(_OWN_LINE, line) and not reports_error(without_stamp(line))):
            document.claimed.add(index)
    logs = host_logs(document, record, SIGNS)
    for log in logs:
        _read_sxids(log)
        _read_service(log)
    states = _claim_units(document, lines)
    # systemctl names no host and no cause. The journal's lines, if they show why the service is down, say more.
    if not any(map(_lasting_failure, logs)):
        for log in logs:
            log.report(_EXITED, log.of(_JOB_FAILED))
        for index in states:
            _read_state(document, record, index)
    if not (record.xids or record.events or record.omissions):
        record.omissions.append(document.note("Fabric Manager's log shows no fault, nor that the GPUs work."))
    return record


def _read_sxids(log: HostLog) -> None:
    alike: dict[object, list[Tally]] = defaultdict(list)
    for tally in log.of(_SXID):
        alike[tally.card, tally["code"], tally["grade"]].append(tally)
    for tallies in alike.values():
        first = tallies[0]
        log.record.xids.append(
            Xid(
                code=int(first["code"]),
                bus_id=first.card,
                nvswitch=True,
                fatal=first["grade"] == "fatal",
                message=log.message_at(first.indices[0]),
                **log.logged(ends_of(tallies), log.count(tallies)),
            )
        )


def _read_service(log: HostLog) -> None:
    for kind in (_LINK_FAILED, _MULTICAST):
        log.report(kind, log.of(kind))
    failure = _lasting_failure(log)
    if failure == _NOTHING_TO_DO:
        text = "Fabric Manager found no NVSwitch, and exited. That is normal, unless the node should have NVSwitches."
        log.note(text, last_of(log.of(failure)))
    elif failure:
        log.report(failure, log.of(failure))
    elif log.of(_MISMATCH, _ABORTED, _EXITED):
        text = "Fabric Manager had failed, and started again here. A job that ran meanwhile may have failed too."
        log.note(text, last_of(log.of(_STARTED)))


def _lasting_failure(log: HostLog) -> str | None:
    """The kind that best explains why the service hasn't started since. systemd says "failed" whatever the cause."""
    last_start = last_of(log.of(_STARTED))
    for kind in (_MISMATCH, _ABORTED, _NOTHING_TO_DO, _EXITED):
        if last_of(log.of(kind)) > last_start:
            return kind
    return None


def _claim_units(document: Document, lines: list[str]) -> list[int]:
    """The result is the indices of the lines that give the unit's state."""
    states = []
    is_in_unit = False
    for index, line in enumerate(lines):
        is_in_unit = bool(_UNIT.match(line) or (is_in_unit and (not line or _UNIT_FIELD.match(line))))
        if is_in_unit:
            document.claimed.add(index)
            if line.lstrip().startswith("active: "):
                states.append(index)
    return states


def _read_state(document: Document, record: Record, index: int) -> None:
    state = document.lines[index].strip()
    if state.lower().startswith("active: failed"):
        record.events.append(Event(kind=_EXITED, message=state[:MESSAGE_CHARACTERS], origin=document.origin(index)))
    elif not state.lower().startswith("active: active"):
        text = "Fabric Manager isn't running. If the node has NVSwitches, start it. If not, take this out of the file."
        record.omissions.append(document.gap(text, index))


READER = Reader("Fabric Manager log", _recognises, _read)
