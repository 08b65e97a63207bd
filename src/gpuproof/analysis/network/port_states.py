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
# A port whose rate has depended on the other flows could meet the same crowd twice by chance.
_RETESTS_AFTER_RISING = 3
QUIET_LOAD = 0.3
"""The share of an oversubscribed fabric's capacity up to which a retest has its uplinks to itself."""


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
    is_valid: Flags
    """For each trial: no hung port spoilt it."""


def port_states_of(trials: Trials, are_under_one_switch: Flags | None = None) -> PortStates:
    """`are_under_one_switch` says of each trial whether it is known to cross no uplink."""
    ports, exists = trials.ports, trials.rated_share > 0
    best_share = np.zeros(trials.port_count)
    np.maximum.at(best_share, ports, trials.share[:, None])
    is_proven = exists & (best_share >= SOUND_SHARE * trials.rated_share)
    is_full_partner = is_proven & (trials.rated_share == 1)
    is_hung = _hung_ports(trials) & exists
    is_valid = ~is_hung[ports].any(axis=1)

    is_loaded = trials.is_under_load & is_valid & ~trials.has_failed
    loaded_share = _median_shares(trials, is_loaded)
    usual_share = _usual_shares(trials, is_loaded, is_full_partner)

    has_full_partner = is_full_partner[ports[:, ::-1]]
    is_at_its_best = has_full_partner & (trials.share[:, None] >= _SAME_RATE_SHARE * best_share[ports])
    has_risen = loaded_share < _SAME_RATE_SHARE * best_share
    is_quiet = _quiet_trials(trials, usual_share)
    if are_under_one_switch is not None:
        is_quiet |= are_under_one_switch
    quiet_retests = np.bincount(ports[is_at_its_best & is_quiet[:, None]], minlength=trials.port_count)
    has_enough_retests = quiet_retests >= np.where(has_risen, _RETESTS_AFTER_RISING, 1)
    if trials.is_imported:
        # Nobody can run more, and a run's rate may vary with its route.
        has_enough_retests, is_at_its_best = exists, has_full_partner
    possible_partners = trials.count_on_rails(is_full_partner)
    partners_needed = np.tile(np.clip(possible_partners, 1, _LEAST_PARTNERS), trials.node_count)
    has_enough_partners = count_partners(trials, is_at_its_best) >= partners_needed
    is_slow = exists & ~is_proven & ~is_hung & has_enough_partners & has_enough_retests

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
        is_valid=is_valid,
    )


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
            median = float(np.quantile(known, 0.5, method="higher"))
            usual_share[rail] = median if median < SOUND_SHARE else 1
    return usual_share


def _median_shares(trials: Trials, counts: Flags) -> Floats:
    return medians_by(trials.ports[counts].ravel(), trials.share[counts].repeat(2), trials.port_count)


def _quiet_trials(trials: Trials, usual_share: Floats) -> Flags:
    """Retests. Where the fabric is oversubscribed, only those of a round with few flows."""
    pairs_at_once = np.bincount(trials.moment)[trials.moment]
    usual = usual_share[trials.rail]
    most_pairs = np.where(usual < 1, np.maximum(1, QUIET_LOAD * usual * trials.node_count / 2), np.inf)
    return np.asarray(~trials.is_under_load & (pairs_at_once <= most_pairs))
