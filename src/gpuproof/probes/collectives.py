"""Step `collectives`: NCCL's all-reduce, all-gather and all-to-all, over all the GPUs and inside each group."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations
from statistics import median
from typing import get_args

from gpuproof.analysis.gpus.collective_sizes import size_figures
from gpuproof.analysis.incidents import Hangs
from gpuproof.analysis.links.survey import LinkSurvey, survey_links
from gpuproof.analysis.rate_evaluator import Outcome, evaluate
from gpuproof.node.protocol import NodeFault, Operation
from gpuproof.probes.links.bench import Bench
from gpuproof.probes.links.trials import Trials
from gpuproof.probes.run import NotApplicable, Run
from gpuproof.probes.survivors import working_gpus
from gpuproof.record.record import Record
from gpuproof.record.workloads import Collective, CollectiveSize
from gpuproof.text import name_gpus
from gpuproof.units import GB, GIB, MIB

_OPERATIONS: tuple[Operation, ...] = get_args(Operation)
# Each size is tried only while a repeat should stay under _LONGEST_REPEAT_S. By then fixed costs no longer matter.
_SIZES_BYTES = (MIB, 32 * MIB, 256 * MIB, GIB)
_ALWAYS_UP_TO_BYTES = 32 * MIB
_LONGEST_REPEAT_S = 0.02
_REPEATS = 5
# Two buffers, and room for NCCL's own.
_MEMORY_PER_BYTE = 4
_NOT_ON_SHARES = "NCCL doesn't support MIG slices, and on a vGPU the result would depend on the other tenants."
_GROUPS_LEFT_OUT = "Collectives inside a group of GPUs: those on all the GPUs were already fast enough for it."
_SMALL_BUFFERS = (
    "Collectives with NCCL's default buffers: /dev/shm is too small. They ran on the same paths with smaller "
    "buffers and at most 4 channels, which may be slower. Jobs can fail for the same reason: give the container more "
    "shared memory, as with `--shm-size=8g`."
)


def measure_collectives(run: Run) -> None:
    if len(run.record.gpus) < 2:
        raise NotApplicable("Collectives need at least two GPUs.")
    shares = [gpu.index for gpu in run.record.gpus if gpu.is_part_of_a_card]
    if len(run.record.gpus) - len(shares) < 2:
        raise NotApplicable(f"Collectives need at least two whole GPUs. {_NOT_ON_SHARES}")
    if shares:
        run.omit(f"Collectives on {name_gpus(shares)}. {_NOT_ON_SHARES}")
    everyone = [gpu for gpu in working_gpus(run.record) if gpu not in shares]
    links = survey_links(run.record)
    groups = [[gpu for gpu in group if gpu in everyone] for group in links.groups]
    teams = [everyone, *(group for group in groups if 1 < len(group) < len(everyone))]
    for number, team in enumerate(teams):
        if number and run.is_quick and _is_vouched_for(team, everyone, run.record, links):
            run.omit(_GROUPS_LEFT_OUT)
            continue
        run.progress(f"running NCCL on {name_gpus(team)}", number / len(teams))
        _run_on_sound_gpus(run, team)
    tested = {gpu for collective in run.record.collectives for gpu in collective.gpus}
    if untested := [gpu for gpu in everyone if gpu not in tested]:
        run.omit(
            f"Collectives on {name_gpus(untested)}: no other idle, working GPU could be reached.", blocks_pass=True
        )


def bus_gb_s(operation: Operation, ranks: int, size_bytes: int, seconds: float) -> float:
    """As nccl-tests defines it: the rate at which each rank's link has to run."""
    return (2 if operation == "all-reduce" else 1) * (ranks - 1) / ranks * size_bytes / seconds / GB


def _is_vouched_for(group: list[int], everyone: list[int], record: Record, links: LinkSurvey) -> bool:
    """Whether the results of all the GPUs, whose data crossed each of the group's paths, would pass as its own.

    Setting up NCCL for a group takes seconds. That is spent where it has faster links, or where anything went wrong.
    """
    if record.incidents or not _has_run(record, everyone):
        return False
    for whole in (collective for collective in record.collectives if collective.gpus == everyone):
        if any(size.wrong_values or size.bus_gb_s is None for size in whole.sizes):
            return False
        as_group = whole.model_copy(update={"gpus": group, "ranks": len(group)})
        for collective in (whole, as_group):
            rulings = evaluate(size_figures(record, links, collective))
            if not rulings or rulings[-1].outcome != Outcome.SOUND or any(ruling.is_faulty for ruling in rulings):
                return False
    return True


def _run_on_sound_gpus(run: Run, team: Sequence[int]) -> None:
    """After a fault, try again for as long as it shows whom to leave out."""
    tried: list[int] = []
    while (gpus := _without_hangs(run.record, team)) != tried:
        if len(gpus) < 2 or _has_run(run.record, gpus) or _run_team(run, gpus):
            return
        tried = gpus


def _has_run(record: Record, gpus: list[int]) -> bool:
    return sum(collective.gpus == gpus for collective in record.collectives) == len(_OPERATIONS)


def _without_hangs(record: Record, team: Sequence[int]) -> list[int]:
    """Those of the team that aren't lost, and between which no hang is to be expected."""
    hangs = Hangs.of(record)
    gpus: list[int] = []
    for gpu in team:
        is_sound = gpu in record.usable_gpus() and gpu not in hangs.without_peers
        if is_sound and all(hangs.allow((gpu, other)) for other in gpus):
            gpus.append(gpu)
    return gpus


def _run_team(run: Run, gpus: list[int]) -> bool:
    """Whether every operation ran to its end."""
    try:
        results = [_run_operation(run, operation, gpus) for operation in _OPERATIONS]
    except NodeFault as fault:
        run.note_fault(fault)
        if fault.kind == "hang":
            _try_each_path(run, gpus)
        return False
    if any(size.wrong_values for collective in results for size in collective.sizes):
        _try_each_path(run, gpus)
    return True


def _run_operation(run: Run, operation: Operation, gpus: list[int]) -> Collective:
    collective = Collective(operation=operation, ranks=len(gpus), gpus=gpus, hosts=1)
    free_bytes = min(run.record.gpu(gpu).free_memory_bytes or GIB for gpu in gpus)
    seconds_per_byte = 0.0
    for planned_bytes in _SIZES_BYTES:
        too_slow = planned_bytes * seconds_per_byte > _LONGEST_REPEAT_S and planned_bytes > _ALWAYS_UP_TO_BYTES
        if collective.sizes and (too_slow or planned_bytes * _MEMORY_PER_BYTE > free_bytes):
            break
        # Each rank's part is whole and aligned.
        size_bytes = planned_bytes - planned_bytes % (256 * len(gpus))
        timed = run.node.run_collective(operation, gpus, size_bytes, _REPEATS)
        seconds = median(timed.seconds)
        seconds_per_byte = seconds / size_bytes
        if not collective.sizes:
            collective.settings = dict(timed.settings)
            run.record.collectives.append(collective)
        if timed.settings:
            run.omit(_SMALL_BUFFERS)
        rate_gb_s = round(bus_gb_s(operation, len(gpus), size_bytes, seconds), 3) if seconds > 0 else None
        collective.sizes.append(
            CollectiveSize(size_bytes=size_bytes, bus_gb_s=rate_gb_s, wrong_values=timed.wrong_values)
        )
    return collective


def _try_each_path(run: Run, gpus: list[int]) -> None:
    """A collective fails as a whole. Unless step `links` has done so, copy on each path alone to find the culprit."""
    tried = {flow.path for transfer in run.record.transfers for flow in transfer.flows}
    bench = Bench(run, gpus)
    trials = Trials(bench, partial(bench.measure, read_pcie=True))
    for path in permutations(gpus, 2):
        if path not in tried:
            trials.run(path)
    bench.buffers.release()
