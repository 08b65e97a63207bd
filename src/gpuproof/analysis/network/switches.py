"""Which nodes share a switch, inferred from the flows that were slower than their ports.

Three things show it. Two nodes that are slow together have an uplink between them. Two that are fast together, while
uplinks are full, have none. And the nodes behind one thin uplink all get the same rate at any one moment.
"""

from dataclasses import dataclass

import numpy as np

from gpuproof.analysis.network.clustering import affinity_between, cluster
from gpuproof.analysis.network.port_states import PortStates
from gpuproof.analysis.network.thresholds import SOUND_SHARE
from gpuproof.analysis.network.trials import Flags, Integers, Trials, count_partners
from gpuproof.record.telemetry import Floats

# Weights of evidence that two nodes share a switch. A fast trial weighs up to 3, by how rare those were at the time.
_SLOW_TOGETHER = -6.0
_RAREST_FAST_SHARE = 0.05
_SAME_RATES, _DIFFERENT_RATES = 3.0, -9.0
_LEAST_MOMENTS_ALIKE = 2

_BLAME_PASSES = 20
_LEAST_SHARE_HELD_BACK = 0.4
_LEAST_TOLERANCE = 0.02
# Rates count as the same within this many times the median difference between a pair's two directions.
_TOLERANCE_IN_IMBALANCES = 4
# Rates differ only if they are half as far apart again, which leaves room for doubt in between.
_CLEARLY_APART = 1.5
_LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Switches:
    group: Integers
    """For each node. One of which nothing is known has a group of its own."""
    are_apart: Flags
    """For each two groups: they are known to have an uplink between them."""
    is_held_back: Flags
    """For each node: under load it is slower than most, though its ports aren't to blame."""
    is_in_doubt: Flags
    """For each node: it was slow with a partner that isn't held back."""
    is_congested: Flags
    """For each trial: it was slower than its ports."""
    is_telling: Flags
    """For each trial: it was congested, or its ports were fast enough to show that it wasn't."""

    def are_together(self, trials: Trials) -> Flags:
        return np.asarray(self.group[trials.nodes[:, 0]] == self.group[trials.nodes[:, 1]])


def switches_of(trials: Trials, states: PortStates) -> Switches:
    port_ceiling = np.where(states.is_slow, states.best_share, trials.rated_share)
    ceiling = port_ceiling[trials.ports].min(axis=1)
    has_run = states.is_valid & ~trials.has_failed
    is_congested = has_run & (trials.share < SOUND_SHARE * ceiling)
    is_telling = is_congested | (has_run & (ceiling == 1))

    is_loaded = is_telling & trials.is_under_load
    is_low = is_loaded & is_congested & (trials.share < SOUND_SHARE * states.usual_share[trials.rail])
    is_held_back = _held_back_nodes(trials, is_loaded, is_low)
    has_free_partner = ~is_held_back[trials.nodes[:, ::-1]]
    is_in_doubt = np.bincount(trials.nodes[is_low[:, None] & has_free_partner], minlength=trials.node_count) > 0

    affinity = _direct_evidence(trials, is_telling, is_congested, is_held_back)
    if not trials.is_imported and is_held_back.any():
        shows_own_rate = is_loaded[:, None] & has_free_partner & is_in_doubt[trials.nodes]
        doubted = np.flatnonzero(is_in_doubt)
        affinity[np.ix_(doubted, doubted)] += _evidence_of_rates(trials, doubted, shows_own_rate, is_low)
    group = cluster(affinity)
    are_apart = affinity_between(affinity, group) < 0
    return Switches(group, are_apart, is_held_back, is_in_doubt, is_congested, is_telling)


def _held_back_nodes(trials: Trials, is_loaded: Flags, is_low: Flags) -> Flags:
    """Each low trial is blamed on its two ports by how often each is low, which in a few passes clears bystanders."""
    is_crowded = np.bincount(trials.moment, is_low)[trials.moment] >= 2
    ports, low_ports = trials.ports[is_loaded & is_crowded], trials.ports[is_low & is_crowded]
    tries = np.maximum(np.bincount(ports.ravel(), minlength=trials.port_count), 1)
    chance = np.bincount(low_ports.ravel(), minlength=trials.port_count) / tries
    for _ in range(_BLAME_PASSES):
        own = chance[low_ports]
        blame = own / (1 - (1 - own).prod(axis=1, keepdims=True))
        chance = np.bincount(low_ports.ravel(), blame.ravel(), trials.port_count) / tries
    partners = count_partners(trials, np.column_stack([is_low & is_crowded] * 2))
    is_held_back = (chance >= _LEAST_SHARE_HELD_BACK) & (partners >= 2)
    return trials.nodes_with(is_held_back)


def _direct_evidence(trials: Trials, is_telling: Flags, is_congested: Flags, is_held_back: Flags) -> Floats:
    held_back_ends = is_held_back[trials.nodes]
    weights = _weight_of_fast(trials, is_telling, is_congested)
    among_held_back = _weight_of_fast(trials, is_telling & held_back_ends.any(axis=1), is_congested)
    weights = np.where(held_back_ends.any(axis=1), among_held_back, weights)
    weights = np.where(is_congested, _SLOW_TOGETHER, weights) * is_telling
    affinity = np.zeros((trials.node_count, trials.node_count))
    np.add.at(affinity, (trials.nodes[:, 0], trials.nodes[:, 1]), weights)
    return np.asarray(affinity + affinity.T)


def _weight_of_fast(trials: Trials, counts: Flags, is_congested: Flags) -> Floats:
    """For each trial, how surprising a fast one was at its moment, among those that count."""
    counts = counts & trials.is_under_load
    congested = np.bincount(trials.moment, counts & is_congested)
    fast_share = 1 - congested / np.maximum(np.bincount(trials.moment, counts), 1)
    return np.asarray(-np.log(np.maximum(fast_share, _RAREST_FAST_SHARE))[trials.moment])


def _evidence_of_rates(trials: Trials, doubted: Integers, shows_own_rate: Flags, is_low: Flags) -> Floats:
    """For each two of the nodes in doubt, whether their rates moved together."""
    noise = float(np.median(trials.imbalance[is_low]))
    tolerance = _LEAST_TOLERANCE + _TOLERANCE_IN_IMBALANCES * noise
    trial_numbers = np.nonzero(shows_own_rate)[0]
    places = np.searchsorted(doubted, trials.nodes[shows_own_rate])
    moments = trials.moment[trial_numbers]
    levels = np.log(np.maximum(trials.share[trial_numbers], _LEAST_SHARE))
    alike = np.zeros((len(doubted), len(doubted)))
    unlike = np.zeros_like(alike)
    for moment in np.unique(moments[is_low[trial_numbers]]):
        now = moments == moment
        cells, low = np.ix_(places[now], places[now]), is_low[trial_numbers[now]]
        distance = np.abs(levels[now, None] - levels[now])
        alike[cells] += (distance <= tolerance) & low[:, None] & low
        unlike[cells] += (distance > _CLEARLY_APART * tolerance) & (low[:, None] | low)
    # The noisier the rates, the more often those behind one uplink differ by chance.
    differ = unlike > tolerance * (alike + unlike)
    evidence = np.where(differ, _DIFFERENT_RATES, _SAME_RATES * (alike >= _LEAST_MOMENTS_ALIKE))
    np.fill_diagonal(evidence, 0)
    return evidence
