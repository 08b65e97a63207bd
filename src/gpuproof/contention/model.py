"""What a set of flows gets on one node, and how sure that is."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuproof.contention.evidence import Evidence, Observation
from gpuproof.contention.fit import fit_imported
from gpuproof.contention.flows import HOST_SLOT, Boundary, FlowSets, Links, links_of, slot_of
from gpuproof.contention.sizes import LARGE_BYTES
from gpuproof.record.sharing import Direction, Sharing
from gpuproof.record.telemetry import Floats
from gpuproof.record.transfers import Path, gpus_of, is_peer

# Peer copies this much faster than host copies don't use the same port.
_OWN_PORT_RATIO = 1.25
# A range narrower than this is no wider than the error of a prediction.
_SETTLED_SHARE = 0.95


@dataclass(frozen=True)
class Estimate:
    """The rates of endless copies that run together."""

    paths: Sequence[Path]
    gb_s: Floats
    replayed: Observation | None = None
    """The measurement of these very flows, if there is one."""
    range_gb_s: tuple[Floats, Floats] | None = None
    """What the evidence allows, where it can't settle the rates."""
    is_measured: bool = False
    """Replayed, and not from copies that may have been small."""

    @property
    def is_best_case(self) -> list[bool]:
        """For each flow, whether its rate is only the top of a wide range, and so nothing to plan for."""
        if self.range_gb_s is None:
            return [False] * len(self.paths)
        low_gb_s, high_gb_s = self.range_gb_s
        top_gb_s = _SETTLED_SHARE * high_gb_s
        return list((low_gb_s < top_gb_s) & (self.gb_s >= top_gb_s))


class LinkModel:
    """A node's links: those that discovery stored, or else those that an imported file's few figures show."""

    def __init__(self, evidence: Evidence, sharing: Sharing | None) -> None:
        self.evidence, self.paths = evidence, evidence.paths
        self.validation = sharing.validation if sharing else None
        stored = sharing.links if sharing else fit_imported(evidence)
        self._found, self._certain = links_of(stored), links_of(link for link in stored if link.pinned_down)
        self.weights = None
        if sharing and sharing.weights:
            self.weights = np.array([sharing.weights.get(slot - 1, 1.0) for slot in range(self.paths.slots)])

    @cached_property
    def links(self) -> Links:
        """A peer link that was loaded in one direction only is assumed to be alike in the other."""
        mirrors = {
            link._replace(direction="in" if link.direction == "out" else "out"): capacity_gb_s
            for link, capacity_gb_s in self._found.items()
            if link.carries == "peer" and link.direction != "both" and not self.validation
        }
        assumed = {link: gb_s for link, gb_s in mirrors.items() if self.evidence.most_seen_gb_s(link) < gb_s}
        return assumed | dict(self._found)

    def is_surveyed(self, paths: Collection[Path]) -> bool:
        """Whether discovery has searched for the links that these paths share.

        It times no set in which two copies need one engine, so it can't vouch for such a set.
        """
        evidence = self.evidence
        are_sound = all(path in evidence.lone and path not in evidence.alone.unfit for path in paths)
        return self.validation is not None and are_sound and evidence.have_own_engines(paths)

    def replay(self, paths: Sequence[Path]) -> Observation | None:
        """The measurement of exactly these flows, in the order asked."""
        seen = self._measured.get(frozenset(paths))
        if seen is None or len(seen.paths) != len(paths):
            return None
        order = [seen.paths.index(path) for path in paths]
        return Observation(list(paths), [seen.gb_s[i] for i in order], [seen.sizes_bytes[i] for i in order])

    def was_measured_in_reverse(self, paths: Sequence[Path]) -> bool:
        return all(map(is_peer, paths)) and self.replay([(dst, src) for src, dst in paths]) is not None

    def predicted_gb_s(self, paths: Sequence[Path]) -> Floats:
        """By the links alone, so free of any one measurement's noise."""
        links = dict(self.links)
        if not self.is_surveyed(paths):
            links = dict(self._assumed_ports(paths)) | links
        return FlowSets([paths], self.paths).rates_gb_s(links, self.weights)

    def estimate(self, paths: Sequence[Path]) -> Estimate:
        if seen := self.replay(paths):
            return Estimate(
                paths, self._pooled_gb_s(seen), seen, is_measured=self.evidence.small_paths.isdisjoint(paths)
            )
        gb_s = self.predicted_gb_s(paths)
        if self.is_surveyed(paths) or self.was_measured_in_reverse(paths):
            return Estimate(paths, gb_s)
        low_gb_s = gb_s * self._proven_share(paths, gb_s)
        for seen in self.evidence.observations:
            if len(set(paths).intersection(seen.paths)) == len(paths):
                in_company_gb_s = [seen.gb_s[seen.paths.index(path)] for path in paths]
                low_gb_s = np.clip(in_company_gb_s, low_gb_s, gb_s)
        high_gb_s = np.maximum(gb_s, FlowSets([paths], self.paths).rates_gb_s(self._certain, self.weights))
        if (low_gb_s >= _SETTLED_SHARE * high_gb_s).all():
            return Estimate(paths, gb_s)
        return Estimate(paths, gb_s, range_gb_s=(low_gb_s, high_gb_s))

    def steadied(self, paths: Sequence[Path], measured_gb_s: Floats, predicted_gb_s: Floats) -> Floats:
        """Discovery's model averages many measurements, so it is better than one, unless they differ beyond noise."""
        noise = self.evidence.agreement_share
        agree = self.is_surveyed(paths) and np.allclose(measured_gb_s, predicted_gb_s, rtol=noise, atol=0)
        return predicted_gb_s if agree else measured_gb_s

    def _pooled_gb_s(self, seen: Observation) -> Floats:
        """Flows that differ only by noise get their mean, since the slowest of many noisy figures reads too low."""
        measured_gb_s = np.array(seen.gb_s)
        if not self.is_surveyed(seen.paths):
            return measured_gb_s
        model_gb_s = self.steadied(seen.paths, measured_gb_s, self.predicted_gb_s(seen.paths))
        is_alike = np.isclose(model_gb_s[:, None], model_gb_s, rtol=self.evidence.noise / 2, atol=0)
        return np.asarray(is_alike @ measured_gb_s / is_alike.sum(axis=1))

    @cached_property
    def _measured(self) -> dict[frozenset[Path], Observation]:
        """Of a set that was timed more than once, the largest copies count, and of those the best run."""
        every = [*self.evidence.lone.values(), *self.evidence.observations]
        every.sort(key=lambda seen: (min(size or LARGE_BYTES for size in seen.sizes_bytes), sum(seen.gb_s)))
        return {frozenset(seen.paths): seen for seen in every}

    @cached_property
    def _seen_by_path(self) -> dict[Path, list[tuple[int, float]]]:
        """For each path, the measurements that it was part of, with its rate. A peer path stands in for its reverse."""
        by_path = defaultdict(list)
        for number, seen in enumerate(self._measured.values()):
            is_reversible = all(map(is_peer, seen.paths)) and not self.was_measured_in_reverse(seen.paths)
            for (src, dst), gb_s in zip(seen.paths, seen.gb_s, strict=True):
                by_path[src, dst].append((number, gb_s))
                if is_reversible:
                    by_path[dst, src].append((-1 - number, gb_s))
        return by_path

    def _proven_share(self, paths: Sequence[Path], gb_s: Floats) -> float:
        """The share of these rates that no unknown link can deny them: that of measured sets taking turns."""
        waiting, turns = dict(enumerate(paths)), 0.0
        while waiting:
            needs: dict[int, dict[int, float]] = defaultdict(dict)
            for path, flow in {path: flow for flow, path in waiting.items()}.items():
                for number, seen_gb_s in self._seen_by_path.get(path, ()):
                    needs[number][flow] = gb_s[flow] / seen_gb_s
            if not needs:
                return 1 / (turns + sum(gb_s[flow] / self.paths.ceiling(path) for flow, path in waiting.items()))
            best = min(needs.values(), key=lambda need: max(need.values()) / len(need))
            turns += max(best.values())
            waiting = {flow: path for flow, path in waiting.items() if flow not in best}
        return min(1.0, 1 / turns)

    def _assumed_ports(self, paths: Collection[Path]) -> Iterator[tuple[Boundary, float]]:
        """Where no experiment filled a GPU's port, it is taken to carry the most that it was seen to."""
        ceiling = np.nan_to_num(self.paths.ceiling_gb_s)
        sides: tuple[tuple[Direction, Floats], ...] = (("out", ceiling), ("in", ceiling.T))
        for gpu in {gpu for path in paths for gpu in gpus_of(path)}:
            for direction, rates in sides:
                host_gb_s, peer_gb_s = rates[slot_of(gpu), HOST_SLOT], rates[slot_of(gpu), HOST_SLOT + 1 :].max()
                port = Boundary(frozenset([gpu]), direction, "all")
                least_gb_s = {port: max(host_gb_s, peer_gb_s)}
                if host_gb_s and peer_gb_s > _OWN_PORT_RATIO * host_gb_s:
                    least_gb_s = {port._replace(carries="host"): host_gb_s, port._replace(carries="peer"): peer_gb_s}
                for boundary, gb_s in least_gb_s.items():
                    if gb_s:
                        yield boundary, max(float(gb_s), self.evidence.most_seen_gb_s(boundary))
