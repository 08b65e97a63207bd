"""The placements that are worth comparing, and the choice among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from gpuproof.contention.arrange import Arranger
from gpuproof.contention.card_quota import CardQuota
from gpuproof.contention.flows import FlowSets
from gpuproof.contention.jobs import Job, gpus_running, phases, tidy
from gpuproof.contention.model import Estimate, LinkModel
from gpuproof.record.telemetry import Floats
from gpuproof.record.transfers import Path

# Placements this close count as equally good. Discovery's model is good to 1%; a single figure to about 3%.
_EQUAL_SHARE_SURVEYED = 0.99
_EQUAL_SHARE_ONE_FIGURE = 0.97
# All else being equal, the first GPUs need no setting at all.
_FIRST_GPUS_BONUS = 1.005
_MAX_FINALISTS = 16
_MAX_SUBSEARCHES = 12


@dataclass(frozen=True)
class Candidate:
    gpus: tuple[int, ...]
    estimates: list[Estimate]
    """One for each phase of the job."""

    @property
    def gb_s(self) -> float:
        return min(float(estimate.gb_s.min()) for estimate in self.estimates)

    @property
    def is_measured(self) -> bool:
        return all(estimate.is_measured for estimate in self.estimates)

    @property
    def range_gb_s(self) -> tuple[float, float] | None:
        if all(estimate.range_gb_s is None for estimate in self.estimates):
            return None
        bounds = [estimate.range_gb_s or (estimate.gb_s, estimate.gb_s) for estimate in self.estimates]
        return min(float(low.min()) for low, _ in bounds), min(float(high.min()) for _, high in bounds)

    @property
    def proven_gb_s(self) -> float:
        return self.range_gb_s[0] if self.range_gb_s else self.gb_s

    @property
    def planned_gb_s(self) -> float:
        """The slowest copy, where a flow that has only a best case counts at its slow end."""
        rates_gb_s = [self.gb_s]
        for estimate in self.estimates:
            if estimate.range_gb_s:
                rates_gb_s += estimate.range_gb_s[0][estimate.is_best_case].tolist()
        return min(rates_gb_s)


def candidate_of(model: LinkModel, gpus: Sequence[int], sets: Sequence[Sequence[Path]]) -> Candidate | None:
    """None if the job would need a path of which nothing is known."""
    if not all(model.paths.ceiling(path) > 0 for paths in sets for path in paths):
        return None
    return Candidate(tuple(gpus), [model.estimate(paths) for paths in sets])


def equal_share_of(model: LinkModel) -> float:
    """A placement that gets this share of the best one's rate is as good."""
    return _EQUAL_SHARE_SURVEYED if model.validation else _EQUAL_SHARE_ONE_FIGURE


class Chooser:
    """Chooses GPUs that meet the quota for one job."""

    def __init__(self, model: LinkModel, job: Job, quota: CardQuota) -> None:
        self._model, self._job, self._quota, self._available = model, job, quota, quota.gpus

    def candidate(self, gpus: Sequence[int]) -> Candidate | None:
        return candidate_of(self._model, gpus, phases(self._job, gpus))

    def choose(self, count: int, all_reduce_gb_s: Mapping[frozenset[int], float]) -> Candidate | None:
        """The best; among equals, the one with a measured all-reduce, then with measured copies, then the surest."""
        first = tuple(self._quota.reordered(self._available)[:count])
        proposals = [first, self._search(self._available, count), *filter(self._quota.admits, self._measured(count))]
        proposals += [self._search(gpus, count) for gpus in self._sets_with_all_reduce(count, all_reduce_gb_s)]
        proposals = list(dict.fromkeys(proposals))
        slowest_gb_s, mean_gb_s = self._rank(proposals)
        equal_share = equal_share_of(self._model)
        merit = (slowest_gb_s + mean_gb_s) * [_FIRST_GPUS_BONUS if gpus == first else 1 for gpus in proposals]
        equals = [n for n in np.argsort(-merit, kind="stable") if slowest_gb_s[n] >= equal_share * slowest_gb_s.max()]
        finalists = list(filter(None, (self.candidate(proposals[number]) for number in equals[:_MAX_FINALISTS])))
        surest_gb_s = max((finalist.proven_gb_s for finalist in finalists), default=0)
        reduced_gb_s = {finalist.gpus: all_reduce_gb_s.get(frozenset(finalist.gpus), 0) for finalist in finalists}
        as_fast_gb_s = _EQUAL_SHARE_ONE_FIGURE * max(reduced_gb_s.values(), default=0)
        return max(
            finalists,
            key=lambda finalist: (
                min(reduced_gb_s[finalist.gpus], as_fast_gb_s),
                finalist.is_measured,
                min(finalist.proven_gb_s, equal_share * surest_gb_s) if finalist.range_gb_s else surest_gb_s,
            ),
            default=None,
        )

    def _search(self, gpus: Sequence[int], count: int) -> tuple[int, ...]:
        model = self._model
        return Arranger(model.paths, model.links, model.weights, gpus, self._quota).best(self._job, count)

    def _measured(self, count: int) -> Iterator[tuple[int, ...]]:
        """Placements that were measured. In an imported file, also the fastest part of a larger one."""
        evidence = self._model.evidence
        flows = count // 2 if self._job == "pairs" else count
        takes_parts = self._job != "tensor-parallel" and not self._model.validation
        for seen in [*evidence.observations, *(evidence.lone.values() if flows == 1 else ())]:
            paths = seen.paths
            if takes_parts and len(paths) > flows:
                paths = [paths[number] for number in np.argsort(seen.gb_s)[-flows:]]
            if len(paths) == flows and (gpus := gpus_running(self._job, paths)):
                yield tidy(self._job, gpus)

    def _sets_with_all_reduce(self, count: int, all_reduce_gb_s: Mapping[frozenset[int], float]) -> list[list[int]]:
        sets = [gpus for gpus in all_reduce_gb_s if len(gpus) == count and self._quota.admits(gpus)]
        return [sorted(gpus) for gpus in nlargest(_MAX_SUBSEARCHES, sets, all_reduce_gb_s.__getitem__)]

    def _rank(self, proposals: Sequence[tuple[int, ...]]) -> tuple[Floats, Floats]:
        """Each proposal's slowest and mean rate."""
        model = self._model
        sets = FlowSets([paths for gpus in proposals for paths in phases(self._job, gpus)], model.paths)
        rates_gb_s = np.nan_to_num(sets.rates_gb_s(model.links, model.weights))
        for paths, rates in zip(sets.sets, rates_gb_s.reshape(len(sets.sets), -1), strict=True):
            if seen := model.replay(list(paths)):
                rates[:] = model.steadied(seen.paths, np.array(seen.gb_s), rates)
        by_proposal = rates_gb_s.reshape(len(proposals), -1)
        return by_proposal.min(axis=1), by_proposal.mean(axis=1)
