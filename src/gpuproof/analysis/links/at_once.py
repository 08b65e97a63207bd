"""Copies that ran at the same time. Sharing a link slows them, but only so far."""

from collections import Counter
from collections.abc import Iterator, Set
from math import inf

from gpuproof.analysis.card import Result
from gpuproof.analysis.figures import (
    HOST_COPIES_AT_ONCE,
    PEER_COPIES_AT_ONCE,
    Figure,
    Measure,
    When,
    Yardstick,
    gpus_in,
)
from gpuproof.analysis.ledger import Ledger, Weight
from gpuproof.analysis.links.copy_figures import also
from gpuproof.analysis.links.copy_rates import CopyRates, is_large, is_two_way, test_of
from gpuproof.analysis.links.normal_rates import Devices
from gpuproof.analysis.links.wiring import MESH_PEERS
from gpuproof.analysis.rate_evaluator import evaluate
from gpuproof.analysis.rulings import enter_rulings
from gpuproof.analysis.subjects import Subject
from gpuproof.record.base import HOST
from gpuproof.record.record import Record
from gpuproof.record.transfers import Flow, Path, Transfer, gpus_of
from gpuproof.text import count_of, span

# In published runs, copies at once differ by under a factor of two.
MOST_UNEVEN = 4


def judge_copies_at_once(ledger: Ledger, record: Record, rates: CopyRates, devices: Devices, blamed: Set[Path]) -> None:
    sets = [each for each in record.transfers if len(each.flows) > 1 and is_large(each) and not is_two_way(each)]
    # A set that crosses a faulty path says nothing of sharing, so it is neither judged nor counted.
    if blamed:
        sets = [each for each in sets if blamed.isdisjoint(flow.path for flow in each.flows)]
    timed_alone = rates.gpus
    fastest_gb_s = max((rate.gb_s for rate in rates.best.values()), default=inf)
    set_of_total: dict[Figure, int] = {}
    flows: list[Figure] = []
    for number, transfer in enumerate(sets):
        if transfer.pinned and not transfer.may_be_small:
            set_of_total |= dict.fromkeys(_totals(transfer, rates, fastest_gb_s), number)
        # A check follows up uneven copies by searching for the link that they share.
        if transfer.origin or not timed_alone:
            flows += _flow_figures(transfer, devices, timed_alone)
    if not sets or not (flows or timed_alone):
        return
    # The smallest set that collapses names the fewest bystanders.
    collapses = [ruling for ruling in evaluate(set_of_total) if ruling.is_faulty]
    collapses.sort(key=lambda ruling: (len(ruling.figure.ends), ruling.share, ruling.figure.gpus))
    stalled = {set_of_total[ruling.figure] for ruling in collapses}
    result = Result(f"{len(stalled)} of {count_of(len(sets), 'set')} stalled", "0")
    if flows:
        result = Result(f"{span(figure.value for figure in flows)} GB/s", remark="each copy")
    if timed_alone:
        ledger.judged(Subject.COPIES_AT_ONCE, gpus_in(flows) or _gpus_of_sets(sets), sets[0].basis, result)
    else:
        ledger.unjudged(Subject.COPIES_AT_ONCE, gpus_in(flows), "Each link's full rate: no copy was timed alone.")
    # Beside copies that ran alone, a flow with no like sibling is only unremarkable.
    rulings = [*collapses[:1], *(ruling for ruling in evaluate(flows) if ruling.outcome)]
    enter_rulings(ledger, rulings, result, without_yardstick=Weight.NOTE)


def _gpus_of_sets(sets: list[Transfer]) -> set[int]:
    flows = [flow for transfer in sets for flow in transfer.flows]
    ends = {flow.src for flow in flows} | {flow.dst for flow in flows}
    return {end for end in ends if isinstance(end, int)}


def _measure_of(flows: list[Flow]) -> Measure:
    return PEER_COPIES_AT_ONCE if any(flow.is_peer for flow in flows) else HOST_COPIES_AT_ONCE


def _totals(transfer: Transfer, rates: CopyRates, fastest_gb_s: float) -> Iterator[Figure]:
    """The total of the set and that of its slowest flows, where they moved less than one copy does alone."""
    timed_gb_s = [flow.gb_s for flow in transfer.flows if flow.gb_s is not None]
    # Most sets are even, and together move more than any path does alone.
    if timed_gb_s and max(timed_gb_s) <= MOST_UNEVEN * min(timed_gb_s) and sum(timed_gb_s) >= fastest_gb_s:
        return
    untimed = len(transfer.flows) - len(timed_gb_s)
    if transfer.method == "engine" and (transfer.total_gb_s is not None or not untimed):
        total_gb_s, alone_gb_s = transfer.total_gb_s or sum(timed_gb_s), inf
        for flow in transfer.flows:
            alone = rates.best.get((flow.src, flow.dst))
            alone_gb_s = min(alone_gb_s, alone.gb_s if alone else 0)
            if alone_gb_s <= total_gb_s:
                break
        else:
            yield _total(transfer, transfer.flows, total_gb_s, alone_gb_s, When.WHOLE_SET)
    if timed_gb_s:
        least_gb_s = min(timed_gb_s)
        slow = [flow for flow in transfer.flows if flow.gb_s is not None and flow.gb_s <= MOST_UNEVEN * least_gb_s]
        # A flow that wasn't timed may be as slow.
        total_gb_s = sum(flow.gb_s or 0 for flow in slow) + untimed * least_gb_s
        alone_gb_s = _alone_gb_s(next(flow for flow in slow if flow.gb_s == least_gb_s), transfer, rates)
        if total_gb_s < alone_gb_s:
            yield _total(transfer, slow, total_gb_s, alone_gb_s, When.SLOWEST_FLOWS)


def _total(transfer: Transfer, flows: list[Flow], total_gb_s: float, alone_gb_s: float, which: When) -> Figure:
    gpus = tuple(sorted({gpu for flow in flows for gpu in flow.gpus}))
    conditions = also(test_of(transfer).conditions, which)
    figure = Figure(_measure_of(flows), gpus, total_gb_s, transfer.origin, conditions, None, transfer.run)
    figure.yardsticks[Yardstick.ALONE] = alone_gb_s
    figure.detail = f"in all on {len(flows)} of {len(transfer.flows)} paths at once"
    return figure


def _alone_gb_s(flow: Flow, transfer: Transfer, rates: CopyRates) -> float:
    """A path that was never timed alone is taken to match the host copies of its GPU, or else those beside it."""
    is_staged = transfer.method == "staged" and flow.is_peer
    matrix = rates.by_way["staged"] if is_staged else rates.best
    if rate := matrix.get(flow.path) or (not is_staged and rates.best.get((flow.src, HOST))):
        return rate.gb_s
    return max((other.gb_s or 0 for other in transfer.flows if HOST in other.path), default=0)


def _flow_figures(transfer: Transfer, devices: Devices, timed_alone: Set[int]) -> Iterator[Figure]:
    """One for each flow. Where a tool prints only the sum over one GPU's flows, one for that GPU."""
    test, measure, flows = test_of(transfer), _measure_of(transfer.flows), transfer.flows
    flows_from = Counter(flow.src for flow in flows)
    if transfer.total_gb_s is None:
        company: object = frozenset(flow.path for flow in flows)
        timings = [(flow.path, flow.gb_s) for flow in flows if flow.gb_s is not None and flow.src != flow.dst]
    else:
        is_outward = len(flows_from) == 1
        company = is_outward, len(flows)
        hub = flows[0].src if is_outward else flows[0].dst
        timings = [((hub, hub), transfer.total_gb_s)]
    for path, gb_s in timings:
        if not (gpus := gpus_of(path)):
            continue
        device, conditions = devices[gpus[0]], test.conditions
        siblings = test, company, device.gpu.model, path[0] == HOST, path[1] == HOST
        figure = Figure(
            measure, path, gb_s, transfer.origin, conditions, siblings, (transfer.run, str(transfer.origin))
        )
        is_never_alone = timed_alone.isdisjoint(gpus)
        if is_never_alone and device.normal_host_rate:
            figure.conditions = also(conditions, When.NEVER_ALONE)
            figure.yardsticks[Yardstick.NORMAL] = device.normal_host_rate.low_gb_s
        elif is_never_alone:
            figure.conditions = also(also(conditions, When.NEVER_ALONE), When.UNKNOWN_LINK)
        # A GPU of the smallest board fills its links only with a copy to each of its peers.
        fills_links = transfer.total_gb_s is not None and len(flows) >= MESH_PEERS and not transfer.may_be_small
        if HOST not in path and device.part.nvlink == "board" and (is_never_alone or fills_links):
            sharers = flows_from[path[0]] if transfer.total_gb_s is None else 1
            figure.yardsticks[Yardstick.LINE_RATE] = (device.part.nvlink_gb_s or 0) / sharers
        yield figure
