"""The nodes behind one thin uplink all get the same rate at any one moment, and so can be told from the others."""

from dataclasses import dataclass

import numpy as np

from gpuproof.analysis.network.trials import Flags, Integers, Trials, medians_by
from gpuproof.record.telemetry import Floats

# Weights of evidence that two nodes share a switch.
_SAME_RATES, _DIFFERENT_RATES = 3.0, -9.0
_LEAST_MOMENTS_ALIKE = 2
_LEAST_TOLERANCE = 0.01
# Rates count as the same within this many standard deviations of the noise.
_TOLERANCE_IN_DEVIATIONS = 4
# Rates differ only if they are half as far apart again, which leaves room for doubt in between.
_CLEARLY_APART = 1.5
_SHARE_UNLIKE_BY_CHANCE = 0.2
_LEAST_SHARE = 1e-6
# The median of fewer nodes is too much each one's own rate.
_LEAST_NODES_FOR_A_MEDIAN = 4
# A misfit is the square of a rate's distance from its group's, in tolerances, up to 1.
_MISFIT_WITHOUT_A_MEDIAN, _MOST_MEAN_MISFIT = 0.3, 0.4


@dataclass(frozen=True)
class OwnRates:
    """A row for each time that a node in doubt had a partner that set no limit."""

    nodes: Integers
    moments: Integers
    levels: Floats
    """The logarithm of its share."""
    is_low: Flags
    tolerance: float

    @classmethod
    def of(cls, trials: Trials, shows_own_rate: Flags, is_low: Flags) -> "OwnRates":
        """`shows_own_rate` has a flag for each end of each trial."""
        numbers = np.nonzero(shows_own_rate)[0]
        levels = np.log(np.maximum(trials.share[numbers], _LEAST_SHARE))
        tolerance = _LEAST_TOLERANCE + _TOLERANCE_IN_DEVIATIONS * trials.noise_of(is_low)
        return cls(trials.nodes[shows_own_rate], trials.moment[numbers], levels, is_low[numbers], tolerance)

    def add_evidence(self, affinity: Floats, is_held_back: Flags) -> None:
        """For each two of the nodes, whether their rates moved together."""
        nodes, places = np.unique(self.nodes, return_inverse=True)
        alike, unlike = np.zeros((2, len(nodes), len(nodes)))
        for moment in np.unique(self.moments[self.is_low]):
            now = self.moments == moment
            cells, low = np.ix_(places[now], places[now]), self.is_low[now]
            distance = np.abs(self.levels[now, None] - self.levels[now])
            alike[cells] += (distance <= self.tolerance) & low[:, None] & low
            unlike[cells] += (distance > _CLEARLY_APART * self.tolerance) & (low[:, None] | low)
        # Rates behind one uplink differ by chance too: when routes collide, and the more often the noisier they are.
        differ = unlike > max(self.tolerance, _SHARE_UNLIKE_BY_CHANCE) * (alike + unlike)
        # One stray slow trial puts a node in doubt, and mustn't part it from its neighbours.
        differ &= is_held_back[nodes, None] | is_held_back[nodes] | (alike >= _LEAST_MOMENTS_ALIKE)
        evidence = np.where(differ, _DIFFERENT_RATES, _SAME_RATES * (alike >= _LEAST_MOMENTS_ALIKE))
        np.fill_diagonal(evidence, 0)
        affinity[np.ix_(nodes, nodes)] += evidence

    def best_fits(self, group: Integers, is_held_back: Flags) -> dict[int, int]:
        """The held-back group whose median each node follows best, if any. That is finer, and forgives one odd rate."""
        held_back_counts = np.bincount(group, is_held_back)
        is_held_back_group = 2 * held_back_counts >= np.bincount(group)
        groups = np.flatnonzero(is_held_back_group & (held_back_counts >= _LEAST_NODES_FOR_A_MEDIAN))
        if not len(groups):
            return {}
        misfits = np.array([self._misfits(group == number) for number in groups])
        low_counts = np.bincount(self.nodes, self.is_low, len(group))
        fits = (misfits.min(axis=0) <= _MOST_MEAN_MISFIT) & (low_counts >= _LEAST_MOMENTS_ALIKE)
        return {int(node): int(groups[misfits[:, node].argmin()]) for node in np.flatnonzero(fits)}

    def _misfits(self, is_member: Flags) -> Floats:
        """For each node, the mean over the moments at which it or the group was low."""
        own, moment_count = is_member[self.nodes], int(self.moments.max()) + 1
        medians = medians_by(self.moments[own], self.levels[own], moment_count)[self.moments]
        was_low = medians_by(self.moments[own], self.is_low[own].astype(float), moment_count)[self.moments] == 1
        misfit = np.minimum(((self.levels - medians) / self.tolerance) ** 2, 1)
        counts = self.is_low | was_low
        sums = np.bincount(self.nodes, np.nan_to_num(misfit, nan=_MISFIT_WITHOUT_A_MEDIAN) * counts, len(is_member))
        return np.asarray(sums / np.maximum(np.bincount(self.nodes, counts, len(is_member)), 1))
