"""Which ranks a collective was waiting for. Those that report the time-out are the ones that came."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuproof.record.ranks import RankReport

_DEFAULT_GROUP = "0"
# Ranks needn't count these alike, nor call the same one.
_POINT_TO_POINT = ("SEND", "RECV", "COALESCED")
# In the others, ranks may give different numbers of elements.
_EQUAL_SIZES = ("ALLREDUCE", "BROADCAST", "REDUCE", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")
# Where groups aren't named, sequence numbers that lie further apart are taken for those of different groups.
MOST_COLLECTIVES_BEHIND = 16
# The launcher stops ranks before all have reported, and people paste excerpts. So silence counts only if it is rare.
LEAST_WITNESSES = 3
RANKS_FOR_EACH_SILENT = 16
# PyTorch's default for NCCL.
USUAL_TIMEOUT_S = 600


@dataclass
class Hang:
    waiting: list[RankReport]
    """The time-out of each rank that waited, the earliest first."""
    late: list[int] = field(default_factory=list)
    why: Literal["failed", "stuck", "behind", "silent", "mismatch", "unknown"] = "unknown"
    witness: RankReport | None = None
    """The line that shows it, if one does."""
    world_size: int | None = None
    unheard: list[int] = field(default_factory=list)
    """The ranks that are known to exist, and reported nothing of the hang."""


def explain_hang(reports: Sequence[RankReport], failed_ranks: set[int]) -> Hang | None:
    """`failed_ranks` had errors of their own."""
    if not (time_outs := [report for report in reports if report.kind == "timed-out"]):
        return None
    first = min(time_outs, key=lambda report: seconds_after(time_outs[0], report))
    at_the_time = [report for report in reports if _is_of_same_hang(first, report)]
    progress = [report for report in at_the_time if report.kind == "progress" and report.rank is not None]
    waiting = _one_for_each_rank([first, *(report for report in at_the_time if report.kind == "timed-out")], progress)
    waited = {report.rank for report in waiting if report.rank is not None}
    heard = waited | {report.rank for report in progress if report.rank is not None}
    hang = Hang(waiting, world_size=_world_size(reports))
    hang.unheard = sorted(set(range(hang.world_size or max(heard, default=0))) - heard)
    stuck = {report.rank: report for report in reports if report.kind == "stuck" and report.rank is not None}
    # The watchdogs of ranks that only waited can get stuck too, and then many do.
    stuck_ranks = sorted(stuck.keys() - heard)

    if not waited:
        return hang
    if failed := failed_ranks - heard:
        hang.why, hang.late = "failed", sorted(failed)
    elif odd_one := _mismatched(waiting):
        hang.why, hang.witness = "mismatch", odd_one
    elif behind := _never_entered(waiting, progress) or _in_earlier_collective(waiting):
        hang.why, hang.witness = "behind", behind[0]
        hang.late = sorted({report.rank for report in behind if report.rank is not None})
        hang.waiting = [report for report in waiting if report.rank not in hang.late]
    elif stuck_ranks and len(stuck) < len(waited):
        hang.why, hang.late, hang.witness = "stuck", stuck_ranks, stuck[stuck_ranks[0]]
    elif _is_silence_telling(hang, heard, reports):
        hang.why, hang.late = "silent", hang.unheard
    return hang


def seconds_after(first: RankReport, report: RankReport) -> float:
    """0 if the stamps don't tell."""
    if not (first.moment and first.moment.time and report.moment and report.moment.time):
        return 0
    start, end = first.moment.time.replace(tzinfo=None), report.moment.time.replace(tzinfo=None)
    return (end - start).total_seconds() if first.moment.has_year == report.moment.has_year else 0


def _is_of_same_hang(first: RankReport, report: RankReport) -> bool:
    """A job that was restarted may hang again. The sequence number also holds where a host's clock is wrong."""
    is_same_collective = report.sequence is not None and report.sequence == first.sequence
    return is_same_collective or abs(seconds_after(first, report)) <= (first.waited_s or USUAL_TIMEOUT_S)


def _one_for_each_rank(time_outs: Sequence[RankReport], progress: Sequence[RankReport]) -> list[RankReport]:
    """Each rank's first, with the group that its next line names."""
    groups = {(report.rank, report.sequence): report.group for report in reversed(progress)}
    firsts: dict[int | None, RankReport] = {}
    for report in time_outs:
        if report.rank not in firsts:
            group = groups.get((report.rank, report.sequence), report.group)
            firsts[report.rank] = report.model_copy(update={"group": group})
    ranked = [report for report in firsts.values() if report.rank is not None]
    return ranked or list(firsts.values())


def _world_size(reports: Sequence[RankReport]) -> int | None:
    """None if no communicator is known that is large enough for every rank."""
    largest = max((report.world_size or 0 for report in reports), default=0)
    return largest if largest > max((report.rank or 0 for report in reports), default=0) else None


def _by_group(waiting: Sequence[RankReport]) -> dict[str | None, list[RankReport]]:
    """Those whose numbers can be compared. Unnamed groups count as one if they number ranks as the job does."""
    groups: dict[str | None, list[RankReport]] = defaultdict(list)
    named = {report.group for report in waiting} - {None}
    for report in waiting:
        if report.sequence is None or (report.operation or "").upper() in _POINT_TO_POINT:
            continue
        if report.group is not None:
            groups[report.group].append(report)
        elif report.group_rank in (None, report.rank) and named <= {_DEFAULT_GROUP}:
            groups[_DEFAULT_GROUP if named else None].append(report)
    # PyTorch 2.2 and 2.3 give different groups one name, and then their members' numbers clash.
    return {name: members for name, members in groups.items() if _have_distinct_numbers(members)}


def _have_distinct_numbers(members: Sequence[RankReport]) -> bool:
    numbers = [report.group_rank for report in members if report.group_rank is not None]
    return len(set(numbers)) == len(numbers)


def _mismatched(waiting: Sequence[RankReport]) -> RankReport | None:
    """A rank whose call isn't that of the first rank in the same place of the same group."""
    for members in _by_group(waiting).values():
        calls: dict[int | None, tuple[str, int | None]] = {}
        for report in members:
            operation = (report.operation or "").upper()
            call = operation, report.elements if operation in _EQUAL_SIZES else None
            if operation and calls.setdefault(report.sequence, call) != call:
                return report
    return None


def _never_entered(waiting: Sequence[RankReport], progress: Sequence[RankReport]) -> list[RankReport]:
    """When one rank times out, the others tell how far they have got in the default group."""
    waited = {report.rank for report in waiting}
    behind = []
    for group, members in _by_group(waiting).items():
        sequence = min(report.sequence or 0 for report in members)
        for report in progress:
            if report.rank in waited or report.last_enqueued is None:
                continue
            # The count is -1 until the first collective, which is number 1.
            enqueued = max(report.last_enqueued, 0)
            is_same_group = report.group == group if group is not None else enqueued == sequence - 1
            if is_same_group and enqueued < sequence:
                behind.append(report)
    return behind


def _in_earlier_collective(waiting: Sequence[RankReport]) -> list[RankReport]:
    """A few ranks that never finished a collective which the rest of their group has left behind."""
    behind = []
    for group, members in _by_group(waiting).items():
        usual, count = Counter(report.sequence or 0 for report in members).most_common(1)[0]
        earlier = [report for report in members if (report.sequence or 0) < usual]
        is_near = all(usual - (report.sequence or 0) <= MOST_COLLECTIVES_BEHIND for report in earlier)
        if count > len(members) / 2 and (group is not None or is_near):
            behind += earlier
    return behind


def _is_silence_telling(hang: Hang, heard: set[int], reports: Sequence[RankReport]) -> bool:
    silent = set(hang.unheard)
    if not silent or any(report.is_beside_cut for report in hang.waiting):
        return False
    hosts = {report.rank: report.host for report in reports if report.kind == "joined"}
    if hang.world_size and silent <= hosts.keys():
        # The log has these ranks' earlier lines, so it would have had their time-outs.
        silent_hosts, heard_hosts = {hosts[rank] for rank in silent}, {hosts.get(rank) for rank in heard}
        is_one_whole_host = len(silent_hosts) == 1 and silent_hosts.isdisjoint(heard_hosts)
        if len(silent) == 1 or is_one_whole_host:
            return True
    elif len(silent) > 1 and _is_one_run(silent):
        # One host's file may not have been given.
        return False
    ranks = len(heard) + len(silent)
    # Jobs have an even number of ranks, so an odd one shows that the last ranks are missing too.
    is_whole_job = hang.world_size is not None or ranks % 2 == 0
    return is_whole_job and len(heard) >= LEAST_WITNESSES and len(silent) <= max(1, ranks // RANKS_FOR_EACH_SILENT)


def _is_one_run(ranks: set[int]) -> bool:
    return max(ranks) - min(ranks) + 1 == len(ranks)
