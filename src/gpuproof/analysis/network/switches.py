"""Which nodes share a switch, inferred from the flows that were slower than their ports.

Three things show it. Two nodes that are slow together have an uplink between them. Two that are fast together, while
uplinks are full, have none. And the nodes behind one thin uplink all get the same rate at any one moment.
"""

from dataclasses import dataclass

import numpy as np

from gpuproof.analysis.network.clustering import affinity_between, cluster
from gpuproof.analysis.network.port_states import PortStates, Routes, low_shares
from gpuproof.analysis.network.shared_rates import OwnRates
from gpuproof.analysis.network.thresholds import SOUND_SHARE
from gpuproof.analysis.network.trials import Flags, Integers, Trials, count_partners
from gpuproof.record.telemetry import Floats

# Weights of evidence that two nodes share a switch. A fast trial weighs up to 3, by how rare those were at the time.
_SLOW_TOGETHER = -6.0
_RAREST_FAST_SHARE = 0.05
# Two nodes of a small switch that are paired with each other leave room on its uplink, so nothing is slow then.
_LEAST_WEIGHT_OF_FAST = 0.1
_SURELY_TOGETHER = 2.5

_BLAME_PASSES = 20
# A node's ports usually hang under switches that are alike, so its other rails count as a few more trials.
_TRIES_FROM_OTHER_RAILS = 3
_LEAST_SHARE_EXPLAINED = 0.65
_LEAST_SHARE_HELD_BACK = 0.4


@dataclass(frozen=True)
class Switches:
    group: Integers
    """For each node. One of which nothing is known has a group of its own."""
    are_apart: Flags
    """For each two groups: they are known to have an uplink between them."""
    is_placed: Flags
    """For each node: there is good evidence that it is under the switch of its group."""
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

    def routes_of(self, trials: Trials) -> Routes:
        are_together, is_placed = self.are_together(trials), self.is_placed[trials.nodes]
        groups = self.group[trials.nodes]
        cells = trials.moment[:, None] * trials.node_count + groups
        sender_counts = np.bincount(cells.ravel(), (~are_together).repeat(2))[cells]
        do_all_send = is_placed & (sender_counts > 1) & (sender_counts == np.bincount(self.group)[groups])
        return Routes(are_together & is_placed.all(axis=1), do_all_send)


def switches_of(trials: Trials, states: PortStates) -> Switches:
    is_congested, is_telling = _congestion(trials, states)
    # A trial is low if the usual load doesn't explain its rate, and a moment is crowded if several trials are low.
    is_low = is_telling & is_congested & (trials.share < low_shares(states.usual_share)[trials.rail])
    is_crowded = is_telling & trials.is_under_load & (np.bincount(trials.moment, is_low)[trials.moment] >= 2)
    is_port_held_back = _held_back_ports(trials, is_crowded, is_low & is_crowded)
    is_held_back = trials.nodes_with(is_port_held_back)
    has_free_partner = ~is_held_back[trials.nodes[:, ::-1]]
    is_in_doubt = np.bincount(trials.nodes[is_low[:, None] & has_free_partner], minlength=trials.node_count) > 0

    are_few_to_blame = not trials.is_imported and _explain_low_trials(trials, is_port_held_back, is_crowded, is_low)
    affinity = _direct_evidence(trials, is_telling, is_congested, is_port_held_back & are_few_to_blame)
    own_rates = None
    if are_few_to_blame:
        # A fast trial with another node in doubt may only mean that the two share a switch.
        has_fit_partner = has_free_partner & (is_low[:, None] | ~is_in_doubt[trials.nodes[:, ::-1]])
        own_rates = OwnRates.of(trials, is_telling[:, None] & is_in_doubt[trials.nodes] & has_fit_partner, is_low)
        own_rates.add_evidence(affinity, is_held_back)
    group = cluster(affinity)
    is_placed = (affinity * (group[:, None] == group)).sum(axis=1) >= _SURELY_TOGETHER
    if own_rates:
        for node, best_group in own_rates.best_fits(group, is_held_back).items():
            group[node], is_placed[node] = best_group, True
        group = np.unique(group, return_inverse=True)[1]
    are_apart = affinity_between(affinity, group) < 0
    return Switches(group, are_apart, is_placed, is_held_back, is_in_doubt, is_congested, is_telling)


def _congestion(trials: Trials, states: PortStates) -> tuple[Flags, Flags]:
    """For each trial, whether it was slower than its ports, and whether it tells anything about the switches."""
    port_ceiling = np.where(states.is_slow | states.is_on_slow_node, states.best_share, trials.rated_share)
    ceiling = port_ceiling[trials.ports].min(axis=1)
    has_run = states.is_valid & ~trials.has_failed
    is_congested = has_run & (trials.share < SOUND_SHARE * ceiling)
    is_telling = is_congested | (has_run & (ceiling == 1))
    # A retest asks about the port, so it can't also show that an uplink lies between the two.
    is_telling &= trials.is_under_load | states.is_proven[trials.ports].all(axis=1)
    # Nor does a rail tell anything on which even retests are all slow.
    is_slow_rail = (trials.count_on_rails(states.is_proven) == 0) & (trials.count_on_rails(states.retests > 0) > 0)
    return is_congested, is_telling & ~is_slow_rail[trials.rail]


def _held_back_ports(trials: Trials, is_crowded: Flags, is_low: Flags) -> Flags:
    """Each low trial is blamed on its two ports by how often each is low, which in a few passes clears bystanders."""
    low_ports = trials.ports[is_low]
    tries = np.bincount(trials.ports[is_crowded].ravel(), minlength=trials.port_count)
    tries_of_node = np.maximum(trials.by_node_and_rail(tries).sum(axis=1), 1)
    blame = np.ones(low_ports.shape)
    for _ in range(_BLAME_PASSES):
        blamed = np.bincount(low_ports.ravel(), blame.ravel(), trials.port_count)
        chance_of_node = (trials.by_node_and_rail(blamed).sum(axis=1) / tries_of_node).repeat(trials.rail_count)
        chance = (blamed + _TRIES_FROM_OTHER_RAILS * chance_of_node) / (tries + _TRIES_FROM_OTHER_RAILS)
        own = chance[low_ports]
        blame = own / (1 - (1 - own).prod(axis=1, keepdims=True))
    partners = count_partners(trials, np.column_stack([is_low, is_low]))
    return np.asarray((chance >= _LEAST_SHARE_HELD_BACK) & (partners >= 2))


def _explain_low_trials(trials: Trials, is_port_held_back: Flags, is_crowded: Flags, is_low: Flags) -> bool:
    """Whether the other ports can serve as partners that set no limit. They can't if they are often low too."""
    if trials.nodes_with(is_port_held_back).mean() > 0.5:
        return False
    held_back_ends = is_port_held_back[trials.ports].sum(axis=1)
    with_free_partner = is_crowded & (held_back_ends == 1)
    explained, unexplained = (is_low & with_free_partner).sum(), (is_low & is_crowded & (held_back_ends == 0)).sum()
    return bool(explained > _LEAST_SHARE_EXPLAINED * max(with_free_partner.sum(), explained + unexplained))


def _direct_evidence(trials: Trials, is_telling: Flags, is_congested: Flags, is_port_held_back: Flags) -> Floats:
    held_back_ends = is_port_held_back[trials.ports]
    weights = _weight_of_fast(trials, is_telling, is_congested)
    among_held_back = _weight_of_fast(trials, is_telling & held_back_ends.any(axis=1), is_congested)
    weights = np.where(held_back_ends.all(axis=1), among_held_back, weights)
    weights = np.where(_are_seldom_fast(trials, is_telling, is_congested), -np.log(_RAREST_FAST_SHARE), weights)
    weights = np.maximum(weights, _LEAST_WEIGHT_OF_FAST) * trials.is_under_load
    # Another tool's pairs take turns, so an uplink would slow them every time. A few slow ones are only slow paths.
    slow_weights = -_weight_of_fast(trials, is_telling, is_congested) if trials.is_imported else _SLOW_TOGETHER
    weights = np.where(is_congested, slow_weights, weights) * is_telling
    affinity = np.zeros((trials.node_count, trials.node_count))
    np.add.at(affinity, (trials.nodes[:, 0], trials.nodes[:, 1]), weights)
    return np.asarray(affinity + affinity.T)


def _are_seldom_fast(trials: Trials, is_telling: Flags, is_congested: Flags) -> Flags:
    """For each trial, whether both of its nodes are, as those of a small switch with a thin uplink would be."""
    counts = is_telling & trials.is_under_load
    tries = np.bincount(trials.nodes[counts].ravel(), minlength=trials.node_count)
    fast = np.bincount(trials.nodes[counts & ~is_congested].ravel(), minlength=trials.node_count)
    return np.asarray((fast < _RAREST_FAST_SHARE * tries)[trials.nodes].all(axis=1))


def _weight_of_fast(trials: Trials, counts: Flags, is_congested: Flags) -> Floats:
    """For each trial, how surprising a fast one was at its moment, among those that count."""
    counts = counts & trials.is_under_load
    congested = np.bincount(trials.moment, counts & is_congested)
    fast_share = 1 - congested / np.maximum(np.bincount(trials.moment, counts), 1)
    return np.asarray(-np.log(np.maximum(fast_share, _RAREST_FAST_SHARE))[trials.moment])
