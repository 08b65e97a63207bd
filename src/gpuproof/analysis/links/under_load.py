"""Copies at the end of the soak, each held against the same copy before it. That one was held to everything else."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from typing import cast

from gpuproof.analysis.card import Result
from gpuproof.analysis.figures import HOT_HOST_COPY, HOT_PEER_COPY, Figure, When, Yardstick, gpus_in
from gpuproof.analysis.ledger import Ledger
from gpuproof.analysis.links.copy_rates import CopyRates
from gpuproof.analysis.links.normal_rates import Devices
from gpuproof.analysis.links.wiring import Pair, Wiring
from gpuproof.analysis.rate_evaluator import Ruling, evaluate
from gpuproof.analysis.rulings import enter_rulings
from gpuproof.record.transfers import Path, is_peer
from gpuproof.text import span


def rule_on_hot_copies(rates: CopyRates, devices: Devices, wiring: Wiring, blamed: Set[Path]) -> list[Ruling]:
    """The `blamed` paths already have a finding."""
    like_paths: dict[Hashable, list[Figure]] = defaultdict(list)
    vgpus = {gpu for gpu in rates.gpus if devices[gpu].gpu.vgpu}
    for key, matrix in rates.hot.items():
        before = rates.tests.get(key, {})
        for path, rate in matrix.items():
            if path in blamed or path not in before or not before[path].gb_s or not vgpus.isdisjoint(path):
                continue
            measure = HOT_PEER_COPY if is_peer(path) else HOT_HOST_COPY
            yardsticks = {Yardstick.BEFORE_SOAK: before[path].gb_s}
            figure = Figure(measure, path, rate.gb_s, rate.origin, key.test.conditions, None, key, yardsticks)
            like_paths[key, measure, _is_on_nvlink(figure, wiring)].append(figure)
    for figures in like_paths.values():
        best_share = min(1.0, max(map(_share_kept, figures)))
        for figure in figures:
            figure.yardsticks[Yardstick.OTHERS_UNDER_LOAD] = best_share * figure.yardsticks[Yardstick.BEFORE_SOAK]
    rulings = evaluate(figure for figures in like_paths.values() for figure in figures)
    return _without_symptoms_of_host_links(rulings, wiring)


def _share_kept(figure: Figure) -> float:
    return figure.value / figure.yardsticks[Yardstick.BEFORE_SOAK]


def _is_on_nvlink(figure: Figure, wiring: Wiring) -> bool:
    is_direct = figure.measure is HOT_PEER_COPY and When.STAGED not in figure.conditions
    return is_direct and wiring.nvlink_class(cast(Pair, figure.ends)) is not None


def _without_symptoms_of_host_links(rulings: Sequence[Ruling], wiring: Wiring) -> list[Ruling]:
    """A PCIe link that slows a GPU's host copies also slows each peer copy that crosses it."""
    slow_hosts = gpus_in(each.figure for each in rulings if each.is_faulty and not each.figure.is_between_gpus)
    kept = []
    for ruling in rulings:
        figure = ruling.figure
        has_slow_host = not slow_hosts.isdisjoint(figure.ends)
        if not (has_slow_host and figure.is_between_gpus and not _is_on_nvlink(figure, wiring)):
            kept.append(ruling)
    return kept


def judge_hot_copies(ledger: Ledger, rulings: Sequence[Ruling]) -> None:
    if rulings:
        percents = span((100 * _share_kept(ruling.figure) for ruling in rulings), 0)
        enter_rulings(ledger, rulings, Result(f"{percents}% of cold", "100%"))
