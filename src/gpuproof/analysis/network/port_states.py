"""Which ports are sound, and which are slow by their own fault.

One trial at the full rate proves both of its ports. A port that never reaches it may only lie behind a busy uplink,
so it is to blame only when it keeps its rate with several proven partners, and while few other flows run.
"""

from dataclasses import dataclass

import numpy as np

from gpuproof.analysis.network.thresholds import SOUND_SHARE
from gpuproof.analysis.network.trials import Flags, Integers, Trials, count_partners, medians_by
from gpuproof.record.telemetry import Floats

# A rate this near to a port's best is the same rate.
_SAME_RATE_SHARE = 0.88
_LEAST_PARTNERS = 2
# On an oversubscribed fabric, shares vary with how many of a switch's nodes happen to be paired with each other.
_LOW_OF_USUAL_SHARE = 0.65
# On an oversubscribed fabric, a retest may share an uplink by chance. The worst case is a switch of 4 nodes with an
# uplink of one port, where each other flow has two ends that may lie beside either end of this one.
_NEIGHBOURS_PER_FLOW = 2 * 2 * 3
_LEAST_CHANCE_OF_SHARING = 0.05
# A port is blamed when it is this unlikely that chance slowed all its retests. Less is asked if its rate never moved.
_DOUBT_AFTER_RISING, _DOUBT_IF_STEADY = 2e-4, 1e-2


@dataclass(frozen=True)
class PortStates:
    """Each array has a value for each port, unless it says otherwise."""

    best_share: Floats
    loaded_share: Floats
    """Its median while all nodes send."""
    usual_share: Floats
    """For each rail, the median of those. It is under 1 where the fabric is oversubscribed."""
    retests: Integers
    is_proven: Flags
    is_full_partner: Flags
    """It is proven, and has the usual line rate, so it can prove others."""
    has_risen: Flags
    """It was faster with fewer flows beside it."""
    is_slow: Flags
    is_hung: Flags
    """Its transfers never end. Each further try would cost a deadline."""
    is_suspect: Flags
    """None of these is settled yet."""
    is_on_slow_node: Flags
    """No port of its node was ever fast, and at least half are known to be slow. The rounds can end before all are."""
    is_valid: Flags
    """For each trial: no hung port spoilt it."""


@dataclass(frozen=True)
class Routes:
    """What the switches, once they are known, say of each trial."""

    crosses_no_uplink: Flags
    has_all_neighbours_sending: Flags
    """For each end: all the nodes under its switch sent through their uplink at that moment."""


def port_states_of(trials: Trials, routes: Routes | None = None) -> PortStates:
    ports, exists = trials.ports, trials.rated_share > 0
    best_share = _best_shares(trials, np.ones(len(ports), dtype=bool))
    is_proven = exists & (best_share >= SOUND_SHARE * trials.rated_share)
    is_full_partner = is_proven & (trials.rated_share == 1)
    is_hung = _hung_ports(trials) & exists
    is_valid = ~np.asarray(is_hung[ports].any(axis=1))
    is_loaded = trials.is_under_load & is_valid & ~trials.has_failed
    usual_share = _usual_shares(trials, is_loaded, is_full_partner)
    has_risen = _best_shares(trials, is_loaded) < _SAME_RATE_SHARE * best_share
    loaded_share = _median_shares(trials, is_loaded)

    # These two have a flag for each end of each trial.
    has_full_partner = is_full_partner[ports[:, ::-1]]
    is_at_its_best = has_full_partner & (trials.share[:, None] >= _SAME_RATE_SHARE * best_share[ports])
    if trials.is_imported:
        # Nobody can run more, and a run's rate may vary with its route.
        is_settled = _has_enough_partners(trials, has_full_partner, is_full_partner)
    else:
        is_settled = _has_enough_partners(trials, is_at_its_best, is_full_partner)
        is_retest = is_at_its_best & ~trials.is_under_load[:, None] & _had_proven_partner(trials)
        if routes:
            is_retest &= ~routes.has_all_neighbours_sending
        is_no_uplink = _retests_were_quiet(trials, is_retest, has_risen, usual_share)
        # A thin uplink may carry less than one port, so that a port behind it is slow even alone.
        is_no_uplink &= ~(has_risen & (loaded_share < np.tile(low_shares(usual_share), trials.node_count)))
        if routes:
            is_no_uplink &= ~_is_at_uplinks_rate(trials, best_share, is_proven, routes.crosses_no_uplink)
            # Where every uplink is full, a node is more easily placed under the wrong switch.
            neighbours_needed = np.tile(np.where(usual_share < 1, 2, 1), trials.node_count)
            is_no_uplink |= count_partners(trials, is_retest & routes.crosses_no_uplink[:, None]) >= neighbours_needed
        is_settled &= is_no_uplink
    is_slow = exists & ~is_proven & ~is_hung & is_settled

    return PortStates(
        best_share=best_share,
        loaded_share=loaded_share,
        usual_share=usual_share,
        retests=np.bincount(ports[~trials.is_under_load].ravel(), minlength=trials.port_count),
        is_proven=is_proven,
        is_full_partner=is_full_partner,
        has_risen=has_risen,
        is_slow=is_slow,
        is_hung=is_hung,
        is_suspect=exists & ~is_proven & ~is_slow & ~is_hung,
        is_on_slow_node=_slow_nodes(trials, is_slow | is_hung, is_proven).repeat(trials.rail_count),
        is_valid=is_valid,
    )


def _slow_nodes(trials: Trials, is_blamed: Flags, is_proven: Flags) -> Flags:
    blamed_counts = trials.by_node_and_rail(is_blamed).sum(axis=1)
    port_counts = np.count_nonzero(trials.by_node_and_rail(trials.rated_share), axis=1)
    return np.asarray(~trials.nodes_with(is_proven) & (blamed_counts > 1) & (2 * blamed_counts >= port_counts))


def _best_shares(trials: Trials, counts: Flags) -> Floats:
    best_share = np.zeros(trials.port_count)
    np.maximum.at(best_share, trials.ports[counts], trials.share[counts, None])
    return best_share


def _is_at_uplinks_rate(trials: Trials, best_share: Floats, is_proven: Flags, crosses_no_uplink: Flags) -> Flags:
    """For each port: its node's proven ports were no faster than it, except under their own switch."""
    outward_share = np.where(is_proven, _best_shares(trials, ~crosses_no_uplink), 0)
    best_of_node = trials.by_node_and_rail(outward_share).max(axis=1).repeat(trials.rail_count)
    return np.asarray((best_of_node > 0) & (best_share >= _SAME_RATE_SHARE * best_of_node))


def _has_enough_partners(trials: Trials, counts_for: Flags, is_full_partner: Flags) -> Flags:
    partners_needed = np.clip(trials.count_on_rails(is_full_partner), 1, _LEAST_PARTNERS)
    return np.asarray(count_partners(trials, counts_for) >= np.tile(partners_needed, trials.node_count))


def _had_proven_partner(trials: Trials) -> Flags:
    """For each end of each trial. Two suspects are tried together with all the others, which is no quiet retest."""
    proven_in_round = np.full(trials.port_count, np.inf)
    is_fast = trials.share >= SOUND_SHARE
    np.minimum.at(proven_in_round, trials.ports[is_fast], trials.round[is_fast, None])
    return np.asarray(proven_in_round[trials.ports[:, ::-1]] < trials.round[:, None])


def _retests_were_quiet(trials: Trials, is_retest: Flags, has_risen: Flags, usual_share: Floats) -> Flags:
    """For each port, whether the retests at its best rate show that no uplink set that rate."""
    other_flows = np.bincount(trials.moment)[trials.moment] - 1
    chance_of_sharing = np.clip(_NEIGHBOURS_PER_FLOW * other_flows / trials.node_count, _LEAST_CHANCE_OF_SHARING, 1)
    ports, numbers = trials.ports[is_retest], np.nonzero(is_retest)[0]
    doubt = np.ones(trials.port_count)
    np.multiply.at(doubt, ports, chance_of_sharing[numbers])
    is_unlikely_chance = doubt <= np.where(has_risen, _DOUBT_AFTER_RISING, _DOUBT_IF_STEADY)

    # Where most uplinks have room, a retest halves the load on a thin one, so a port behind it would have risen.
    is_steady = ~has_risen & (np.bincount(ports, minlength=trials.port_count) > 0)
    return np.where(np.tile(usual_share < 1, trials.node_count), is_unlikely_chance, is_steady)


def low_shares(usual_share: Floats) -> Floats:
    """For each rail, the share under which a flow is slower than the usual load explains."""
    return np.where(usual_share < 1, _LOW_OF_USUAL_SHARE * usual_share, SOUND_SHARE)


def _hung_ports(trials: Trials) -> Flags:
    """A port, or a whole node, that has never finished a transfer, and has hung with two partners that have."""
    ports, nodes = trials.ports, trials.nodes
    port_works = np.bincount(ports[~trials.has_failed].ravel(), minlength=trials.port_count) > 0
    node_works = trials.nodes_with(port_works)
    hung_with_working_port = trials.has_hung[:, None] & port_works[ports[:, ::-1]]
    is_hung = ~port_works & (count_partners(trials, hung_with_working_port) >= _LEAST_PARTNERS)

    # Each rail pairs the nodes differently, so one round can show a hung node.
    hung_with_working_node = trials.has_hung[:, None] & node_works[nodes[:, ::-1]]
    couples = np.unique(nodes[hung_with_working_node] * trials.node_count + nodes[:, ::-1][hung_with_working_node])
    node_is_hung = np.bincount(couples // trials.node_count, minlength=trials.node_count) >= _LEAST_PARTNERS
    return np.asarray(is_hung | (node_is_hung & ~node_works).repeat(trials.rail_count))


def _usual_shares(trials: Trials, is_loaded: Flags, is_full_partner: Flags) -> Floats:
    """Once most of a rail's ports are proven, only they count: among few nodes, one slow port slows many trials."""
    ports_on_rail = trials.count_on_rails(trials.rated_share > 0)
    are_most_proven = 2 * trials.count_on_rails(is_full_partner) >= ports_on_rail
    counts = is_loaded & (is_full_partner[trials.ports].all(axis=1) | ~are_most_proven[trials.rail])
    usual_share = np.ones(trials.rail_count)
    for rail, shares in enumerate(_median_shares(trials, counts).reshape(-1, trials.rail_count).T):
        if len(known := shares[~np.isnan(shares)]):
            median, upper_quartile = np.quantile(known, [0.5, 0.75], method="higher")
            # One thin uplink slows its nodes and their partners, which can be over half of a small cluster.
            usual_share[rail] = median if upper_quartile < SOUND_SHARE else 1
    return usual_share


def _median_shares(trials: Trials, counts: Flags) -> Floats:
    return medians_by(trials.ports[counts].ravel(), trials.share[counts].repeat(2), trials.port_count)
