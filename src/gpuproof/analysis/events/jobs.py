"""Why a job ended or hung, from what its ranks reported. None of it can fail the node."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuproof.analysis import finding_kinds as kinds
from gpuproof.analysis.events.hang import Hang, explain_hang, seconds_after
from gpuproof.analysis.events.job_events import STOPS_A_RANK
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.story.happenings import Happening, Role
from gpuproof.analysis.subjects import Subject
from gpuproof.hostlist import machine_name
from gpuproof.record.ranks import RankReport
from gpuproof.record.record import Record
from gpuproof.text import count_of, index_ranges, join_with_and, sentence_case

Hosts = Mapping[int, str]
"""By rank."""

_OWN_FAILURES = ("raised", "cuda-failed", "mismatch", "crashed", "killed")
_DEEDS = {
    "raised": "stopped with an error in the program",
    "cuda-failed": "stopped with a CUDA error that either the program or the GPU can cause",
    "mismatch": "found that the ranks called different collectives",
    "crashed": "crashed",
    "killed": "was killed",
    "exited": "failed, and the log doesn't say why",
    "lost-peer": "lost contact with another rank",
}
_ADVICE = {
    "cuda-failed": "Analyse this log together with `sudo dmesg -T` from that host, where an Xid tells which it was.",
    "killed": "The OOM killer or the scheduler usually does this. Look in `sudo dmesg` on that host, and at the job's "
    "limits on memory and time.",
    "exited": "Analyse the logs of all ranks, with NCCL_DEBUG=WARN set, together with `sudo dmesg` from their hosts.",
    "lost-peer": "Another rank ended first. Analyse the logs of all ranks, with `sudo dmesg` from their hosts.",
    "mismatch": "Make every rank call the same collectives, in the same order and with the same sizes. "
    "TORCH_DISTRIBUTED_DEBUG=DETAIL shows where they part.",
}
_FIND_THE_RANK = (
    "Analyse the logs of all ranks together, with `sudo dmesg` from their hosts. PyTorch's flight recorder "
    "(TORCH_NCCL_TRACE_BUFFER_SIZE=2000) shows which rank was late."
)
_RETRIES_RAN_OUT = re.compile(r"with (?:error|status)[ =](?:\w+\()?12\b", re.IGNORECASE)
_MOST_HOSTS_NAMED = 3
_MOST_RANGES_NAMED = 8


def judge_ranks(ledger: Ledger, record: Record) -> None:
    reports = record.rank_reports
    hosts = _hosts_of(reports)
    time_outs = _of_kinds(reports, "timed-out")
    timed_out = {report.rank for report in time_outs}
    stopping_events = [event for event in record.events if event.kind in STOPS_A_RANK]
    struck = {event.rank for event in stopping_events}
    # What a rank raises or suffers after its time-out, or after its GPU's error, is part of that.
    own = []
    for report in _of_kinds(reports, *_OWN_FAILURES):
        if report.rank is not None:
            follows = report.rank in timed_out or report.rank in struck
        else:
            follows = bool(struck) or (bool(time_outs) and _came_before(time_outs[0], report))
        if not follows:
            own.append(report)
    earlier = [report for report in own if not (time_outs and _came_before(time_outs[0], report))]
    failed_ranks = {rank for rank in struck | {report.rank for report in earlier} if rank is not None}

    if hang := explain_hang(reports, failed_ranks):
        _report_hang(ledger, hang, hosts)
    elif stuck := _of_kinds(reports, "stuck"):
        _report_stuck_watchdog(ledger, stuck, hosts)
    _report_transfers(ledger, reports, own)
    if own:
        _report_failure(ledger, own, hosts)
    elif not stopping_events and not _of_kinds(reports, "timed-out", "stuck", "transfer-failed"):
        _report_aftermath(ledger, reports, hosts)


def _report_aftermath(ledger: Ledger, reports: Sequence[RankReport], hosts: Hosts) -> None:
    """The logs show only what followed the first error."""
    progress, exits = _of_kinds(reports, "progress"), _of_kinds(reports, "exited")
    # A rank tells its progress after another's time-out, or with the number of its own collective after any error.
    is_time_out = any(report.sequence is None for report in progress) or (bool(progress) and not exits)
    if lost_peers := _of_kinds(reports, "lost-peer"):
        _report_failure(ledger, lost_peers, hosts)
    elif is_time_out:
        clause = "a collective timed out or failed"
        evidence = f"The watchdog of {_name_senders(progress, hosts)} told of it{_place(progress[0])}."
        summary = f"{sentence_case(clause)}, and the log doesn't show which rank was late."
        ledger.report(
            Subject.JOB, kinds.COLLECTIVE_TIMEOUT.finding("warn", [], "reported", summary, evidence, _FIND_THE_RANK)
        )
        _tell(ledger, Role.CONSEQUENCE, clause, progress[0], hosts)
    elif exits:
        _report_failure(ledger, exits, hosts)


def _of_kinds(reports: Sequence[RankReport], *wanted: str) -> list[RankReport]:
    return [report for report in reports if report.kind in wanted]


def _hosts_of(reports: Sequence[RankReport]) -> Hosts:
    """A rank that the logs put on several hosts, as after a restart, has none."""
    world_size = max((report.world_size or 0 for report in reports), default=0)
    is_whole_job = world_size > max((report.rank or 0 for report in reports), default=0)
    found: dict[int, set[str]] = {}
    for report in reports:
        is_numbered_in_job = report.kind != "joined" or (is_whole_job and report.world_size == world_size)
        if report.rank is not None and report.host and is_numbered_in_job:
            name = report.host if report.host.replace(".", "").isdecimal() else report.host.partition(".")[0]
            found.setdefault(report.rank, set()).add(name)
    return {rank: min(names) for rank, names in found.items() if len(names) == 1}


def _came_before(report: RankReport, other: RankReport) -> bool:
    """By their stamps, or else by their order in one file. False if neither tells."""
    if seconds := seconds_after(report, other):
        return seconds > 0
    if not (report.origin and other.origin) or report.origin.file != other.origin.file:
        return False
    return (report.origin.line or 0) < (other.origin.line or 0)


def _name_ranks(ranks: Sequence[int], hosts: Hosts) -> str:
    """`rank 5 on node2`, or `ranks 0-4, 6, 7`."""
    ranges = index_ranges(ranks)
    name = f"rank{'s' if ranks[1:] else ''} {ranges}"
    if ranges.count(",") >= _MOST_RANGES_NAMED:
        name = count_of(len(ranks), "rank")
    places = sorted({hosts.get(rank, "") for rank in ranks})
    return f"{name} on {join_with_and(places)}" if all(places) and len(places) <= _MOST_HOSTS_NAMED else name


def _name_senders(reports: Sequence[RankReport], hosts: Hosts) -> str:
    if ranks := sorted({report.rank for report in reports if report.rank is not None}):
        return _name_ranks(ranks, hosts)
    return f"a rank on {reports[0].host}" if reports[0].host else "the job"


def _place(report: RankReport) -> str:
    return f" ({report.origin})" if report.origin else ""


def _quoted(report: RankReport) -> str:
    return f'"{report.message or report.kind}"{_place(report)}'


def _tell(ledger: Ledger, role: Role, clause: str, report: RankReport, hosts: Hosts, late: Sequence[int] = ()) -> None:
    """Give the story what the latest finding says."""
    host = report.host or (None if report.rank is None else hosts.get(report.rank))
    waited_s, finding_id = report.waited_s or 0, ledger.findings[-1].id
    happening = Happening(role, clause, report.moment, report.origin, host, waited_s=waited_s, finding_id=finding_id)
    ledger.happenings.append(replace(happening, waiting_hosts=_waiting_hosts(late, hosts)))


def _waiting_hosts(late: Sequence[int], hosts: Hosts) -> frozenset[str]:
    """Those without a late rank. There are none unless the host of each late rank is known."""
    late_hosts = {machine_name(hosts.get(rank)) for rank in late}
    if not late_hosts or None in late_hosts:
        return frozenset()
    return frozenset(name for name in map(machine_name, hosts.values()) if name and name not in late_hosts)


def _report_hang(ledger: Ledger, hang: Hang, hosts: Hosts) -> None:
    first, waiters = hang.waiting[0], _name_senders(hang.waiting, {})
    account = f"{sentence_case(waiters)} waited{_for_what(hang.waiting)}{_place(first)}."
    evidence = f"{account} {_why_late(hang, hosts)}"
    if hang.late:
        late, count = _name_ranks(hang.late, hosts), len(hang.waiting)
        # A log with no line at all of a rank may be an excerpt.
        is_guess = hang.why == "silent" and not all(rank in hosts for rank in hang.late)
        timed_out = f"timed out waiting for {late}{', if the log is whole' if is_guess else ''}"
        summary, advice = f"A collective {timed_out}.", ""
        clause = f"{f'the other {count:,} ranks' if count > 1 else waiters} {timed_out}"
    elif hang.why == "mismatch":
        summary, advice = "A collective timed out because the ranks called different ones.", _ADVICE["mismatch"]
        clause = f"{waiters} timed out because the program had them call different collectives"
    else:
        summary, advice = "A collective timed out, and the log doesn't show which rank was late.", _FIND_THE_RANK
        clause = f"{waiters} timed out in a collective"
    finding = kinds.COLLECTIVE_TIMEOUT.finding("warn", [], "inferred" if hang.late else "reported", summary, evidence)
    finding.next_step = advice or finding.next_step
    finding.parts = [f"rank{rank}" for rank in hang.late]
    ledger.report(Subject.JOB, finding)
    _tell(ledger, Role.PROGRAM if hang.why == "mismatch" else Role.CONSEQUENCE, clause, first, hosts, hang.late)


def _for_what(time_outs: Sequence[RankReport]) -> str:
    first = time_outs[0]
    duration = f" {first.waited_s:,.0f} s" if first.waited_s else ""
    are_alike = all((each.sequence, each.operation) == (first.sequence, first.operation) for each in time_outs)
    return f"{duration}{'' if are_alike else ', the first'} in {_collective(first)}"


def _collective(report: RankReport) -> str:
    name = "a collective" if report.sequence is None else f"collective {report.sequence}"
    size = "" if report.elements is None else f" of {count_of(report.elements, 'element')}"
    return f"{name}, {report.operation}{size}" if report.operation else name


def _why_late(hang: Hang, hosts: Hosts) -> str:
    late, witness = sentence_case(_name_ranks(hang.late, hosts)) if hang.late else "", hang.witness
    if hang.why == "failed":
        return f"{late} had failed, and reported no time-out."
    if hang.why == "silent":
        return f"{late} reported nothing, unlike all the others. That holds only if no lines or files were left out."
    if witness is None:
        return _why_unknown(hang)
    sender = _name_senders([witness], hosts)
    if hang.why == "mismatch":
        return f"But {sender} was in {_collective(witness)}{_place(witness)}. That is an error in the program."
    if hang.why == "stuck":
        return f"The watchdog of {sender} was itself stuck{_place(witness)}, as when a CUDA call doesn't return."
    if witness.kind == "timed-out":
        return f"{late} had not got that far: {sender} was still in {_collective(witness)}{_place(witness)}."
    enqueued = max(witness.last_enqueued or 0, 0)
    who = sender if hang.late[1:] else "it"
    return f"{late} never entered it: {who} had started {count_of(enqueued, 'collective')}{_place(witness)}."


def _why_unknown(hang: Hang) -> str:
    if hang.unheard:
        return (
            f"There is no time-out from {_name_ranks(hang.unheard, {})}, but the log may be an excerpt, and a "
            "launcher stops ranks before they all report."
        )
    if hang.world_size:
        return (
            f"None of the {hang.world_size:,} ranks is silent or known to be behind. That leaves the network, a GPU "
            "that hung inside the collective, or a deadlock in the program."
        )
    return "No rank in the log is known to be behind, and it doesn't say how many ranks the job had."


def _report_stuck_watchdog(ledger: Ledger, stuck: Sequence[RankReport], hosts: Hosts) -> None:
    clause = f"PyTorch's watchdog got stuck in {_name_senders(stuck, hosts)}"
    evidence = f"{_quoted(stuck[0])}. A CUDA call that doesn't return, a deadlock or stalled storage can do this."
    ledger.report(
        Subject.JOB, kinds.COLLECTIVE_TIMEOUT.finding("warn", [], "reported", f"{clause}.", evidence, _FIND_THE_RANK)
    )
    _tell(ledger, Role.CONSEQUENCE, clause, stuck[0], hosts)


def _report_transfers(ledger: Ledger, reports: Sequence[RankReport], own_failures: Sequence[RankReport]) -> None:
    """The host that logs a failed transfer is no likelier to be at fault than its peer, so no part is named."""
    failed, flushed = _of_kinds(reports, "transfer-failed"), _of_kinds(reports, "flushed")
    if not failed and not flushed:
        return
    first = (failed or flushed)[0]
    evidence = f"{sentence_case(first.host or 'NCCL')} logged {_quoted(first)}."
    if _RETRIES_RAN_OUT.search(first.message or ""):
        evidence += " Status 12 means that the retries ran out: the path, either port, or a peer that had died."
    if others := sorted({report.host for report in failed if report.host and report.host != first.host}):
        evidence += f" {sentence_case(others[0]) if len(others) == 1 else f'{len(others)} other hosts'} did too."
    if flushed:
        evidence += f" Status 5{_place(flushed[0])} only follows an earlier error."
    has_dead_peer = any(report.rank is not None and _came_before(report, first) for report in own_failures)
    if failed and not has_dead_peer:
        summary = "A transfer between hosts failed."
        ledger.report(Subject.NETWORK, kinds.NETWORK_ERROR.finding("warn", [], "reported", summary, evidence))
        _tell(ledger, Role.NETWORK, "a transfer between hosts failed", first, {})
        return
    cause = "a rank had failed" if has_dead_peer else "an earlier error"
    summary = f"NCCL's transfers between hosts were dropped after {cause}."
    advice = "Start with that rank's error." if has_dead_peer else _ADVICE["exited"]
    ledger.report(Subject.NETWORK, kinds.NETWORK_ERROR.finding("info", [], "reported", summary, evidence, advice))
    text = "NCCL's transfers failed, and the log doesn't show whether the network is sound. Run nccl-tests on it."
    ledger.unjudged(Subject.NETWORK, [], text, Weight.GAP)
    _tell(ledger, Role.CONSEQUENCE, "transfers between hosts were dropped", first, {})


def _report_failure(ledger: Ledger, failures: Sequence[RankReport], hosts: Hosts) -> None:
    """It says nothing against the node, and nothing for it."""
    # A launcher's summary tells the rank of an ending that an earlier line told without it.
    alike = [report for report in failures if report.kind == failures[0].kind]
    first = next((report for report in alike if report.rank is not None), alike[0])
    deed = _DEEDS[first.kind]
    ranks = {report.rank for report in alike} - {None}
    clause = f"{_name_senders(alike, hosts)} {deed.replace('was ', 'were ') if len(ranks) > 1 else deed}"
    evidence = f"{_quoted(first)}."
    if other := next((report for report in failures if report.kind != first.kind), None):
        evidence += f" Also, {_name_senders([other], hosts)} {_DEEDS[other.kind]}: {_quoted(other)}."
    summary, advice = f"{sentence_case(clause)}.", _ADVICE.get(first.kind, "")
    finding = kinds.JOB_FAILED.finding("info", [], "reported", summary, evidence, advice)
    if len(ranks) == 1 and first.kind in _OWN_FAILURES and first.kind != "mismatch":
        finding.parts = [f"rank{first.rank}"]
    ledger.report(Subject.JOB, finding)
    text = "The job failed, and its log can't show that the GPUs are sound. To test them, run `gpuproof check`."
    ledger.unjudged(Subject.JOB, [], text, Weight.GAP)
    role = {"killed": Role.SYSTEM, "exited": Role.CONSEQUENCE, "lost-peer": Role.CONSEQUENCE}.get(first.kind)
    _tell(ledger, role or Role.PROGRAM, clause, first, hosts)
