"""What each switch's uplink carries, and which are thin beside the others."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpuproof.analysis.network.port_states import PortStates
from gpuproof.analysis.network.switches import Switches
from gpuproof.analysis.network.thresholds import FAILING_UPLINK_SHARE, SOUND_SHARE, THIN_UPLINK_SHARE
from gpuproof.analysis.network.trials import Flags, Integers, Trials, numbers_of
from gpuproof.record.telemetry import Floats

Shape = Literal["even", "thin-uplinks", "two-sides", "oversubscribed"]
# Of the slow trials, since noise makes a few slow anywhere.
_LEAST_EXPLAINED_SHARE = 0.7
_LEAST_SHARE_WHILE_FULL = 0.5
# If the others are no more than this, they could be one switch too, whose own uplink is the thin one.
_LEAST_TIMES_AS_MANY_OTHERS = 1.5
# An uplink isn't full in every round, since some of its nodes are paired with each other.
_FULL_QUANTILE = 0.75
_OFTEN_QUANTILE = 0.25
# A group with this share of all nodes, and far more than any other, is taken for several switches.
_LEAST_SHARE_OF_SEVERAL_SWITCHES = 0.4


@dataclass(frozen=True)
class Uplink:
    nodes: Integers
    capacity_ports: Floats
    """For each rail, how many sound flows it carries. NaN where it was never seen full."""

    @property
    def shares(self) -> Floats:
        """For each rail, what each of its nodes gets when all send."""
        return np.asarray(np.fmin(self.capacity_ports / len(self.nodes), 1))


@dataclass(frozen=True)
class ThinUplink:
    uplink: Uplink
    rails: list[int]
    share: float
    """Of what the others carry, on its worst rail."""


@dataclass(frozen=True)
class Fabric:
    shape: Shape
    uplinks: list[Uplink]
    """Of each group of nodes. Nodes that no uplink holds back form one group."""
    thin: list[ThinUplink]
    usual_share: float
    """What a node behind a usual uplink gets when all send."""
    are_groups_whole: bool
    """No two of them could be parts of one switch."""


_EVEN = Fabric("even", [], [], 1.0, True)


def fabric_of(trials: Trials, states: PortStates, switches: Switches) -> Fabric:
    is_loaded = switches.is_telling & trials.is_under_load
    is_seen = np.bincount(trials.nodes[is_loaded].ravel(), minlength=trials.node_count) > 0
    groups = [np.flatnonzero(is_seen & (switches.group == number)) for number in np.unique(switches.group[is_seen])]
    if not switches.is_congested[is_loaded].any():
        return _EVEN
    # A port that isn't settled yet may be slow by its own fault.
    is_evidence = is_loaded & switches.is_congested & states.is_proven[trials.ports].all(axis=1)
    if not is_evidence.any():
        is_evidence = is_loaded & switches.is_congested
    is_crowded = bool(states.usual_share.min() < 1)

    congested_counts = np.bincount(trials.nodes[is_evidence].ravel(), minlength=trials.node_count)
    held_back = _held_back_groups(switches, groups, congested_counts)
    if not is_crowded:
        # Routes that collide slow a few flows anywhere, and any such flows can be made to cross some split.
        met_full_uplink = _met_full_uplink(trials, switches, is_loaded)
        held_back = [nodes for nodes in held_back if _is_often_full(trials, nodes, is_evidence, met_full_uplink)]
        is_stray = is_evidence & ~met_full_uplink.any(axis=1)
        if not held_back and is_stray.sum() > is_evidence.sum() / 2:
            return _EVEN
        is_evidence &= ~is_stray

    is_free = is_seen.copy()
    for nodes in held_back:
        is_free[nodes] = False
    if held_back and is_free.sum() >= _LEAST_TIMES_AS_MANY_OTHERS * max(map(len, held_back)):
        explained_share = 1 - is_free[trials.nodes[is_evidence]].all(axis=1).mean()
        if explained_share >= _LEAST_EXPLAINED_SHARE and 2 * is_free.sum() >= is_seen.sum():
            return _with_thin_uplinks(trials, states, switches, held_back, np.flatnonzero(is_free))
    if not _are_split(groups, is_crowded=is_crowded):
        return _EVEN
    return _with_every_uplink_full(trials, states, switches, groups)


def _met_full_uplink(trials: Trials, switches: Switches, is_loaded: Flags) -> Flags:
    """For each end of each trial: most of the flows that left its group at that moment were slow, and several."""
    crosses = is_loaded & ~switches.are_together(trials)
    cells = trials.moment[:, None] * trials.node_count + switches.group[trials.nodes]
    flows = np.bincount(cells.ravel(), crosses.repeat(2))[cells]
    congested = np.bincount(cells.ravel(), (crosses & switches.is_congested).repeat(2))[cells]
    return np.asarray(crosses[:, None] & (congested >= 2) & (congested > flows / 2))


def _is_often_full(trials: Trials, nodes: Integers, is_evidence: Flags, met_full_uplink: Flags) -> bool:
    """Whether the uplink of these nodes explains a good part of their slow trials."""
    is_own_end = np.isin(trials.nodes, nodes) & is_evidence[:, None]
    return bool((is_own_end & met_full_uplink).sum() > _LEAST_SHARE_WHILE_FULL * is_own_end.sum())


def _held_back_groups(switches: Switches, groups: list[Integers], congested_counts: Integers) -> list[Integers]:
    """Most of their nodes are often slow or, where an uplink is seldom full, each has been slow several times."""
    largest = max(groups, key=len)
    is_largest_most = 2 * len(largest) > sum(map(len, groups))
    held_back = []
    for nodes in groups:
        if len(nodes) < 2:
            continue
        is_apart = is_largest_most and nodes is not largest
        is_apart = is_apart and switches.are_apart[switches.group[nodes[0]], switches.group[largest[0]]]
        if switches.is_held_back[nodes].mean() >= 0.5 or (is_apart and congested_counts[nodes].min() > 2):
            held_back.append(nodes)
    return held_back


def _are_split(groups: list[Integers], *, is_crowded: bool) -> bool:
    """Stray slow trials only chip single nodes off. On a crowded fabric, most nodes may not have met a neighbour."""
    sizes = [len(nodes) for nodes in groups if len(nodes) > 1]
    return len(sizes) > 1 and (is_crowded or sum(sizes) > sum(map(len, groups)) / 2)


def _has_fast_ports(trials: Trials, states: PortStates, uplink: Uplink) -> Flags:
    """For each rail. Without two, the nodes may only have ports that are equally slow."""
    return np.asarray(trials.by_node_and_rail(states.is_proven)[uplink.nodes].sum(axis=0) >= 2)


def _with_thin_uplinks(
    trials: Trials, states: PortStates, switches: Switches, held_back: list[Integers], free: Integers
) -> Fabric:
    uplinks = _measure(trials, switches, held_back)
    # On a fabric that is slightly oversubscribed, the others often fall short too.
    is_among_free = trials.is_under_load & switches.is_telling & np.isin(trials.nodes, free).all(axis=1)
    free_share = min(np.quantile(trials.share[is_among_free], _OFTEN_QUANTILE), 1) if is_among_free.any() else 1
    thin = []
    for uplink in uplinks:
        if rails := numbers_of((uplink.shares < SOUND_SHARE * free_share) & _has_fast_ports(trials, states, uplink)):
            thin.append(ThinUplink(uplink, rails, float(uplink.shares.min())))
    return Fabric("thin-uplinks", [*uplinks, Uplink(free, np.full(trials.rail_count, np.nan))], thin, 1.0, True)


def _with_every_uplink_full(trials: Trials, states: PortStates, switches: Switches, groups: list[Integers]) -> Fabric:
    uplinks = _measure(trials, switches, groups)
    sizes = [len(nodes) for nodes in groups]
    usual_shares = np.median(np.repeat([uplink.shares for uplink in uplinks], sizes, axis=0), axis=0)
    usual_share = float(np.median(usual_shares))
    # A node whose ports are all slow can't show where it belongs.
    can_be_placed = trials.nodes_with((trials.rated_share == 1) & ~states.is_slow & ~states.is_hung)
    numbers = [switches.group[nodes[0]] for nodes in groups if can_be_placed[nodes].any()]
    are_whole = bool((switches.are_apart[np.ix_(numbers, numbers)] | np.eye(len(numbers), dtype=bool)).all())
    if are_whole and sum(size > 1 for size in sizes) == 2:
        return Fabric("two-sides", uplinks, [], usual_share, True)

    largest, *others = sorted(groups, key=len, reverse=True)
    if are_whole and _are_sound_switches(trials, switches, largest, others):
        return _with_thin_uplinks(trials, states, switches, [nodes for nodes in others if len(nodes) > 1], largest)

    usual_capacities = usual_shares * np.median(np.repeat(sizes, sizes))
    thin = []
    for uplink in uplinks:
        shares = uplink.shares / np.maximum(usual_shares, 1e-9)
        is_thin = (shares < THIN_UPLINK_SHARE) & _has_fast_ports(trials, states, uplink)
        if are_whole:
            # A switch with more nodes than the others gives each less, through the same uplink.
            is_thin &= uplink.capacity_ports < THIN_UPLINK_SHARE * usual_capacities
        else:
            is_thin &= switches.is_held_back[uplink.nodes].mean() >= 0.5
        if 2 * is_thin.sum() < trials.rail_count:
            # Among many groups and rails, a few fall a little short because their partners' uplinks were full.
            is_thin &= shares < FAILING_UPLINK_SHARE
        if is_thin.any():
            thin.append(ThinUplink(uplink, numbers_of(is_thin), float(shares[is_thin].min())))
    return Fabric("oversubscribed", uplinks, thin, usual_share, are_whole)


def _are_sound_switches(trials: Trials, switches: Switches, largest: Integers, others: list[Integers]) -> bool:
    """Switches whose uplinks are never full look like one large group, which is slow only because its partners are."""
    if len(largest) < _LEAST_TIMES_AS_MANY_OTHERS * len(others[0]):
        return False
    if len(largest) < _LEAST_SHARE_OF_SEVERAL_SWITCHES * (len(largest) + sum(map(len, others))):
        return False
    crosses = trials.is_under_load & switches.is_telling & ~switches.are_together(trials)
    touches_largest = np.isin(trials.nodes, largest).any(axis=1)
    with_largest, among_others = trials.share[crosses & touches_largest], trials.share[crosses & ~touches_largest]
    if not len(with_largest) or not len(among_others):
        return False
    return bool(np.median(with_largest) >= SOUND_SHARE * np.median(among_others))


def _measure(trials: Trials, switches: Switches, groups: list[Integers]) -> list[Uplink]:
    """An uplink carries the sum of the flows that leave its nodes, at the moments when those are congested."""
    group_of = np.full(trials.node_count, len(groups))
    for number, nodes in enumerate(groups):
        group_of[nodes] = number
    ends = group_of[trials.nodes]
    crosses = trials.is_under_load & (ends[:, 0] != ends[:, 1])
    shape = len(groups) + 1, trials.round.max() + 1, trials.rail_count
    cells = ends[crosses], trials.round[crosses, None], trials.rail[crosses, None]
    outflow, flows, congested = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    np.add.at(outflow, cells, trials.share[crosses, None])
    np.add.at(flows, cells, 1)
    np.add.at(congested, cells, switches.is_congested[crosses, None])
    if trials.is_imported:
        # Other tools' runs took turns, so each had the uplink to itself.
        outflow *= np.array([*map(len, groups), 0])[:, None, None] / np.maximum(flows, 1)
    was_full: Flags = congested > flows / 2
    ranked = np.sort(np.where(was_full, outflow, np.nan), axis=1)
    places = np.ceil(_FULL_QUANTILE * np.maximum(was_full.sum(axis=1, keepdims=True) - 1, 0)).astype(np.intp)
    capacities = np.take_along_axis(ranked, places, axis=1)[:, 0]
    return [Uplink(nodes, capacities[number]) for number, nodes in enumerate(groups)]
