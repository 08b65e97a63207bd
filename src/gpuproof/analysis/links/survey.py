"""What copies that ran alone show of each link. These are facts, which the probes ask for too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from gpuproof.analysis.blame import blame
from gpuproof.analysis.figures import When, Yardstick, gpus_in
from gpuproof.analysis.incidents import corrupt_paths, hung_paths, lost_gpus
from gpuproof.analysis.links.copy_rates import CopyRates, collect_rates, is_two_way
from gpuproof.analysis.links.groups import find_groups
from gpuproof.analysis.links.host import rule_on_host_copies
from gpuproof.analysis.links.normal_rates import Devices
from gpuproof.analysis.links.nvlink_state import nvlink_figures, short_of_nvlinks
from gpuproof.analysis.links.pcie_state import pcie_figures, uplink_figures
from gpuproof.analysis.links.peers import PeerFigures
from gpuproof.analysis.links.under_load import rule_on_hot_copies
from gpuproof.analysis.links.wiring import Pair, Wiring
from gpuproof.analysis.rate_evaluator import Ruling, evaluate
from gpuproof.analysis.telemetry.track import Track
from gpuproof.record.base import HOST
from gpuproof.record.record import Record
from gpuproof.record.transfers import Path

# A peer copy that a bad host link holds back still gets this share of that link's rate, even across sockets.
LEAST_SHARE_OF_HOST_LINK = 0.2


@dataclass(frozen=True)
class LinkRulings:
    pcie: list[Ruling]
    nvlinks: list[Ruling]
    host: list[Ruling]
    peer: list[Ruling]
    explained: set[Path]
    """Peer paths that a bad host link or missing NVLinks slow. They get no ruling."""


@dataclass(frozen=True)
class LinkSurvey:
    rates: CopyRates
    devices: Devices
    wiring: Wiring
    rulings: LinkRulings
    alone_gb_s: dict[Path, float]
    """The rate of a large copy on each path that was measured alone, by source and destination."""
    staged: frozenset[Path]
    """The paths whose rate is that of a copy through the host."""
    blamed: frozenset[Path]
    """The paths that a fault slowed, corrupted or hung."""
    broken: frozenset[Path]
    """Those of them that corrupted or hung."""
    groups: list[list[int]]
    hot: list[Ruling]
    """On the copies at the end of the soak."""

    def suspects(self, *, hot: bool = False) -> list[tuple[Path, bool]]:
        """The paths that look slow, each with whether that was in a write: worth measuring again."""
        return _slow_paths(self.hot if hot else [*self.rulings.host, *self.rulings.peer])


def survey_links(record: Record, tracks: Sequence[Track] = ()) -> LinkSurvey:
    """`tracks` add the link readings of the record's logs."""
    rates = collect_rates(record)
    devices = Devices(record, rates)
    wiring = Wiring(record, devices, rates)
    rulings = _rule_on_links(record, rates, devices, wiring, tracks)
    broken = frozenset(hung_paths(record) | corrupt_paths(record))
    blamed = broken.union(rulings.explained, (path for path, _ in _slow_paths([*rulings.host, *rulings.peer])))
    return LinkSurvey(
        rates=rates,
        devices=devices,
        wiring=wiring,
        rulings=rulings,
        alone_gb_s=_alone_gb_s(rates, blamed),
        staged=frozenset(path for path, rate in rates.peer.items() if rate.test.is_staged),
        blamed=blamed,
        broken=broken,
        groups=_groups(record, rates, blamed),
        hot=rule_on_hot_copies(rates, devices, wiring, blamed),
    )


def _slow_paths(rulings: Iterable[Ruling]) -> list[tuple[Path, bool]]:
    slow = [ruling.figure for ruling in _plainly_slow(rulings)]
    return list(dict.fromkeys((cast(Path, figure.ends), When.WRITE in figure.conditions) for figure in slow))


def _alone_gb_s(rates: CopyRates, blamed: frozenset[Path]) -> dict[Path, float]:
    """Of several runs, a faulty path is shown by its worst. Chance only slows a sound one, so its best is truest."""
    alone_gb_s = {}
    for path, rate in rates.best.items():
        if rate.way != "two-way":
            runs_gb_s = [gb_s for key, gb_s in rates.by_path[path] if key.test.rank == rate.test.rank]
            alone_gb_s[path] = rate.gb_s if path in blamed else max(runs_gb_s)
    return alone_gb_s


def _plainly_slow(rulings: Iterable[Ruling]) -> list[Ruling]:
    return [ruling for ruling in rulings if ruling.is_faulty and When.SECONDARY not in ruling.figure.conditions]


def _faulty_gpus(rulings: Iterable[Ruling]) -> set[int]:
    return gpus_in(ruling.figure for ruling in rulings if ruling.is_faulty)


def _rule_on_links(
    record: Record, rates: CopyRates, devices: Devices, wiring: Wiring, tracks: Sequence[Track]
) -> LinkRulings:
    pcie = evaluate([*pcie_figures(record, devices, rates, tracks), *uplink_figures(record, devices)])
    nvlinks = evaluate(nvlink_figures(record, devices))
    host = rule_on_host_copies(rates, devices)
    slow_hosts = _faulty_gpus(
        ruling for ruling in _plainly_slow(host) if ruling.is_against(Yardstick.BEST_SIBLING, Yardstick.MAJORITY)
    )

    # A bad PCIe link also slows every peer copy that crosses it, and missing NVLinks slow every path of their GPU.
    through_slow_host = {path for path in rates.peer if not slow_hosts.isdisjoint(path) and not _crawls(path, rates)}
    over_pcie = {path for path in through_slow_host if not wiring.nvlink_class(cast(Pair, path))}
    narrow, lacking = _faulty_gpus(pcie) & slow_hosts, short_of_nvlinks(nvlinks)
    without_nvlinks = {path for path in rates.peer if not lacking.isdisjoint(path)}
    direct = without_nvlinks | {path for path in over_pcie if not narrow.isdisjoint(path)}
    staged = without_nvlinks | through_slow_host
    explained = {path for path in staged if path in direct or rates.peer[path].test.is_staged}

    spoilt = explained | hung_paths(record)
    faulty = lost_gpus(record).union(blame(spoilt, rates.peer) if spoilt else ())
    peer = evaluate(PeerFigures(rates, devices, wiring, faulty).all_but(direct, staged))
    slow_paths = {cast(Path, ruling.figure.ends) for ruling in peer if ruling.is_faulty}
    if slow_paths and over_pcie >= slow_paths and slow_hosts.issuperset(blame(slow_paths, rates.peer)):
        explained |= slow_paths
        peer = [ruling for ruling in peer if ruling.figure.ends not in slow_paths]
    return LinkRulings(pcie, nvlinks, host, peer, explained)


def _crawls(path: Path, rates: CopyRates) -> bool:
    """Whether a peer copy is too slow for its GPUs' host links to explain."""
    legs = [leg.gb_s for leg in map(rates.host.get, ((path[0], HOST), (HOST, path[1]))) if leg]
    return rates.peer[path].gb_s < LEAST_SHARE_OF_HOST_LINK * min(legs, default=0)


def _groups(record: Record, rates: CopyRates, blamed: frozenset[Path]) -> list[list[int]]:
    # A sweep follows a path or two, which can't show what is faster than every other.
    has_matrix = any(
        each.purpose != "sweep" and each.flows[0].is_peer and (len(each.flows) == 1 or is_two_way(each))
        for each in record.transfers
        if each.flows
    )
    # A fault that spoils every path leaves nothing to group by, and no reason to hide the shape.
    left_out = blamed if rates.peer.keys() - blamed else frozenset()
    untimed = {gpu for incident in record.incidents for gpu in incident.gpus}
    return find_groups(rates, left_out, untimed) if has_matrix else []
