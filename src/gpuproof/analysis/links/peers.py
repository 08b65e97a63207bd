"""Copies between GPUs."""

from collections import defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple, cast

from gpuproof.analysis.figures import PEER_COPY, Figure, When, Yardstick
from gpuproof.analysis.links.copy_figures import also, copy_figure, sweep_figures
from gpuproof.analysis.links.copy_rates import CopyRates, RateMatrix, TestRun
from gpuproof.analysis.links.normal_rates import FASTEST_OF_ANY_LINK_GB_S, Devices, rate_of_smallest_copies
from gpuproof.analysis.links.pcie_shape import faster_detours_gb_s, is_even, paths_of_slow_gpus
from gpuproof.analysis.links.wiring import Pair, Wiring
from gpuproof.record.base import HOST, End
from gpuproof.record.transfers import Path, gpus_of

# Where no host copy was timed, the slot may be a generation older than the part, or half as wide.
_HOST_SHARE_OF_NORMAL = 0.5
# What healthy nodes copy, of the line rate.
_NVLINK_SHARES = (0.83, 0.93)


class _OfLink(NamedTuple):
    """What all the tests of a path share, if they go the same way."""

    yardsticks: dict[Yardstick, float]
    typical_gb_s: tuple[float, float] | None


class PeerFigures:
    """Each copy between two GPUs as a figure, with the yardsticks that its way through the machine gives it."""

    def __init__(self, rates: CopyRates, devices: Devices, wiring: Wiring, faulty: Set[End]) -> None:
        """The `faulty` GPUs have a fault that has spoilt their paths."""
        self._rates, self._devices, self._wiring, self._faulty = rates, devices, wiring, faulty
        self._unused_link_gb_s = wiring.unused_link_gb_s()
        self._routes = {path: wiring.nvlink_class(cast(Pair, path)) for path in rates.peer}
        self._models: dict[Path, frozenset[str | None]] = {}
        self._with_vgpu: set[Path] = set()
        for path in rates.peer:
            src, dst = (devices[gpu].gpu for gpu in gpus_of(path))
            self._models[path] = frozenset((src.model, dst.model))
            if src.vgpu or dst.vgpu:
                self._with_vgpu.add(path)
        self._of_link: dict[tuple[Path, str | None], _OfLink] = {}

    def all_but(self, direct: Set[Path], staged: Set[Path]) -> Iterator[Figure]:
        """Leave out these direct and staged paths, which another fault is known to slow."""
        yield from sweep_figures(PEER_COPY, self._rates, self._rates.peer.keys() - direct - staged)
        for key, matrix in self._rates.tests.items():
            is_staged = key.test.is_staged
            classes: dict[tuple[frozenset[str | None], str | None], RateMatrix] = defaultdict(dict)
            for path, rate in matrix.items():
                if HOST not in path and path not in (staged if is_staged else direct):
                    classes[self._models[path], None if is_staged else self._routes[path]][path] = rate
            staged_gb_s = self._staged_gb_s(key) if classes and not is_staged else {}
            for (models, route), members in classes.items():
                figures = {path: copy_figure(PEER_COPY, self._rates, key, path, (models, route)) for path in members}
                self._add_shape(figures, members, route)
                self._add_links(figures, key, route)
                _add_staged_copies(figures, staged_gb_s)
                _add_condition({path: figures[path] for path in figures.keys() & self._with_vgpu}, When.VGPU)
                yield from figures.values()

    def _add_shape(self, figures: dict[Path, Figure], members: RateMatrix, route: str | None) -> None:
        """Paths on as many NVLinks must be alike. PCIe paths, and those of a mesh, differ by design."""
        first = cast(Pair, next(iter(members)))
        if route and (route != "NV" or self._devices[first[0]].is_fully_wired):
            _add_condition(figures, When.NVLINK)
        elif not is_even(members) and not _are_samples(figures[first]):
            for slow in paths_of_slow_gpus(members, self._rates.peer, self._wiring, self._faulty):
                figure = figures[slow.path]
                figure.yardsticks.setdefault(Yardstick.OTHER_GPUS, slow.others_gb_s)
                if slow.may_be_far:
                    figure.conditions = also(figure.conditions, When.MAYBE_FAR)
            for path, gb_s in faster_detours_gb_s(members).items():
                figures[path].yardsticks[Yardstick.DETOUR] = gb_s

    def _add_links(self, figures: dict[Path, Figure], key: TestRun, route: str | None) -> None:
        is_part_of_matrix = len(figures) < len(self._routes) and not _are_samples(next(iter(figures.values())))
        if route is None and not key.test.is_staged and is_part_of_matrix:
            _add_condition(figures, When.ISLANDS)
        is_small = When.SMALL in key.test.conditions
        way = "staged" if key.test.is_staged else route
        is_plain_pcie = way is None and not is_small and key.test.way in ("copy", "write")
        for path, figure in figures.items():
            of_link = self._of_link.get((path, way)) or self._learn_link(cast(Pair, path), way)
            figure.typical, yardsticks = of_link.typical_gb_s, figure.yardsticks
            yardsticks.update(of_link.yardsticks)
            if is_plain_pcie and (path[0], HOST) not in self._rates.best:
                yardsticks[Yardstick.NORMAL] = self._normal_gb_s(cast(Pair, path))
            if is_small:
                yardsticks.pop(Yardstick.BRIDGE, None)
                yardsticks[Yardstick.HOST_COPIES] = rate_of_smallest_copies(yardsticks.get(Yardstick.HOST_COPIES, 0))
                if not key.test.is_lower_bound:
                    yardsticks[Yardstick.SMALLEST_COPIES] = rate_of_smallest_copies(
                        yardsticks.get(Yardstick.LINE_RATE, 0)
                    )

    def _learn_link(self, pair: Pair, way: str | None) -> _OfLink:
        yardsticks = self._link_yardsticks(pair, way)
        typical_gb_s = self._typical_gb_s(pair, way, yardsticks.get(Yardstick.LINE_RATE))
        self._of_link[pair, way] = _OfLink(yardsticks, typical_gb_s)
        return self._of_link[pair, way]

    def _typical_gb_s(self, pair: Pair, way: str | None, line_gb_s: float | None) -> tuple[float, float] | None:
        """Over PCIe only the most is known, since the rate depends on the switches and CPUs on the way."""
        if way not in (None, "staged"):
            return (_NVLINK_SHARES[0] * line_gb_s, _NVLINK_SHARES[1] * line_gb_s) if line_gb_s else None
        src, dst = self._devices[pair[0]].own_link_rate, self._devices[pair[1]].own_link_rate
        return (0, min(src.high_gb_s, dst.high_gb_s)) if src and dst else None

    def _link_yardsticks(self, pair: Pair, way: str | None) -> dict[Yardstick, float]:
        """`way` is `staged`, a class of NVLink, or None for PCIe."""
        if way == "staged":
            return {Yardstick.HOST_COPIES: self._host_gb_s(pair, is_staged=True)}
        device = self._devices[pair[0]]
        fastest_gb_s = device.fastest_pcie_gb_s if device.part.nvlink == "none" else device.part.nvlink_gb_s
        yardsticks = {
            Yardstick.FASTEST_LINK: 0.0 if device.gpu.mig_enabled else fastest_gb_s or FASTEST_OF_ANY_LINK_GB_S
        }
        yardsticks[Yardstick.BRIDGE] = self._wiring.bridge_gb_s(pair) or 0.0
        if way:
            yardsticks[Yardstick.LINE_RATE] = self._wiring.line_rate_gb_s(pair) or 0.0
        else:
            yardsticks[Yardstick.LINE_RATE] = self._unused_link_gb_s or 0.0
            yardsticks[Yardstick.HOST_COPIES] = self._host_gb_s(pair)
        return yardsticks

    def _normal_gb_s(self, pair: Pair) -> float:
        normals = [self._devices[gpu].normal_host_rate if self._devices[gpu].is_on_pcie else None for gpu in pair]
        return min(normal.low_gb_s if normal else 0 for normal in normals)

    def _host_gb_s(self, pair: Pair, *, is_staged: bool = False) -> float:
        outward, inward = self._rates.best.get((pair[0], HOST)), self._rates.best.get((HOST, pair[1]))
        if outward and inward:
            return min(outward.gb_s, inward.gb_s)
        normal_gb_s = self._normal_gb_s(pair)
        # A copy between the two over PCIe shows what their links can do.
        shown_gb_s = 0 if self._routes[pair] else min(normal_gb_s, self._rates.fastest_gb_s[pair])
        return max(_HOST_SHARE_OF_NORMAL * normal_gb_s, shown_gb_s if is_staged else 0)

    def _staged_gb_s(self, key: TestRun) -> dict[Path, float]:
        """Each path's best staged copy that can be held against this direct test."""
        staged_gb_s: dict[Path, float] = {}
        for other, matrix in self._rates.tests.items():
            differences = other.test.conditions ^ key.test.conditions
            if When.STAGED in differences and differences.isdisjoint((When.TWO_WAY, When.SMALL)):
                for path, rate in matrix.items():
                    staged_gb_s[path] = max(rate.gb_s, staged_gb_s.get(path, 0))
        return staged_gb_s


def _add_staged_copies(figures: dict[Path, Figure], staged_gb_s: dict[Path, float]) -> None:
    """A direct copy that is slower than one through the host is the mark of ACS or an IOMMU."""
    if not staged_gb_s:
        return
    slowest_gb_s = min(staged_gb_s.values())
    for path, figure in figures.items():
        yardstick = Yardstick.STAGED_COPY if path in staged_gb_s else Yardstick.OTHER_STAGED_COPY
        figure.yardsticks[yardstick] = staged_gb_s.get(path, slowest_gb_s)


def _are_samples(figure: Figure) -> bool:
    """A check makes kernel copies, and staged ones beside direct ones, on too few paths to show a shape."""
    conditions = figure.conditions
    return When.SECONDARY in conditions and conditions.isdisjoint((When.IMPORTED, When.TWO_WAY))


def _add_condition(figures: dict[Path, Figure], condition: When) -> None:
    for figure in figures.values():
        figure.conditions = also(figure.conditions, condition)
