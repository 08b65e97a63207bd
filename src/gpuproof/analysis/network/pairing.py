"""Choosing the pairs of one round. Each rail pairs the nodes in its own way."""

from collections.abc import Iterator

import numpy as np

from gpuproof.analysis.network.inference import Inference
from gpuproof.analysis.network.trials import Flags, Integers
from gpuproof.record.telemetry import Floats

Couple = tuple[int, int]
# What speaks against a partner, from the least to the most. Chance, which is under 1, decides the rest.
_TRIED_ON_ANY_RAIL, _TRIED_ON_THIS_RAIL, _TELLS_LITTLE, _TELLS_NOTHING = 1.0, 4.0, 100.0, 1000.0
# With some of its nodes resting, each thin uplink gives the others a rate of its own, which tells two such apart.
_RESTING_SHARE = 0.25
# The share of an oversubscribed fabric's capacity that retests fill. Chance puts more on some uplinks.
_FIRST_RETEST_LOAD, _LATER_RETEST_LOAD = 0.65, 0.4


class Pairing:
    """It is seeded by the round, so the same flows always lead to the same plan."""

    def __init__(self, inference: Inference, can_take_part: Flags, round_number: int) -> None:
        self._trials, self._ports, self._switches = inference.trials, inference.ports, inference.switches
        self._can_take_part = can_take_part
        self._random = np.random.default_rng(round_number)
        self._tried = self._tries(np.ones(len(self._trials.rail), dtype=bool)).clip(0, 1) * _TRIED_ON_ANY_RAIL
        self._is_oversubscribed = inference.fabric.shape in ("oversubscribed", "two-sides")
        self._open_questions = ~self._switches.are_apart
        np.fill_diagonal(self._open_questions, False)

    def survey(self, rail: int) -> Iterator[Couple]:
        """Everyone sends, and a port that isn't proven yet gets a partner that is."""
        is_proven = self._on(rail, self._ports.is_full_partner)
        waiting, tried = self._on(rail, self._can_take_part).copy(), self._tried_on(rail)
        unproven_costs = _TELLS_LITTLE * ~is_proven
        for node in self._shuffled(waiting, first=~is_proven):
            costs = tried[node] if is_proven[node] else tried[node] + unproven_costs
            yield from self._pair(node, costs, waiting)

    def uplinks(self, rail: int, *, some_rest: bool) -> Iterator[Couple]:
        """Everyone sends. Nodes in doubt send to ones that aren't, and groups that may be one switch to each other."""
        switches, group = self._switches, self._switches.group
        waiting = self._on(rail, self._can_take_part & ~self._ports.is_hung).copy()
        if some_rest:
            waiting &= ~(switches.is_held_back & (self._random.random(len(waiting)) < _RESTING_SHARE))
        is_doubted = switches.is_held_back | switches.is_in_doubt
        is_poor_partner = is_doubted | ~self._on(rail, self._ports.is_full_partner)
        poor_partner_costs, tried = _TELLS_NOTHING * is_poor_partner, self._tried_on(rail)
        for node in self._shuffled(waiting, first=is_doubted):
            costs = tried[node] + (poor_partner_costs if is_doubted[node] else 0)
            if self._is_oversubscribed:
                costs = costs + _TELLS_LITTLE * ~self._open_questions[group[node], group]
            for first, second in self._pair(node, costs, waiting):
                self._open_questions[group[first], group[second]] = False
                self._open_questions[group[second], group[first]] = False
                yield first, second

    def across(self, rail: int, sides: Integers) -> Iterator[Couple]:
        """Everyone sends, to the other side as far as that goes."""
        waiting, tried = self._on(rail, self._can_take_part).copy(), self._tried_on(rail)
        for node in self._shuffled(waiting):
            yield from self._pair(node, tried[node] + _TELLS_LITTLE * (sides == sides[node]), waiting)

    def retests(self, rail: int) -> Iterator[Couple]:
        """Only suspects send, and so few of them that no uplink should be full."""
        waiting, tried = self._on(rail, self._can_take_part).copy(), self._tried_on(rail)
        is_suspect = self._on(rail, self._ports.is_suspect) & waiting
        is_proven, retests = self._on(rail, self._ports.is_full_partner), self._on(rail, self._ports.retests)
        usual_share = self._ports.usual_share[rail]
        yield from self._retests_under_one_switch(rail, is_suspect & self._switches.is_placed, waiting, tried)
        is_suspect &= waiting

        is_new = is_suspect & (retests == 0)
        load = _FIRST_RETEST_LOAD if is_new.any() else _LATER_RETEST_LOAD
        most_pairs = len(waiting) if usual_share == 1 else max(1, int(load * usual_share * len(waiting) / 2))
        levels = np.nan_to_num(self._on(rail, self._ports.loaded_share))
        new = self._shuffled(is_new)[: 2 * most_pairs]
        if len(new) > 2 or not is_proven.any():
            # Nodes behind one uplink were equally slow, and are fast with each other.
            alike = new[np.argsort(levels[new])]
            yield from zip(alike[::2].tolist(), alike[1::2].tolist(), strict=False)
            return

        has_risen = self._on(rail, self._ports.has_risen)
        chosen = [*self._shuffled(is_suspect & has_risen), *self._half_of(is_suspect & ~has_risen, retests, levels)]
        if usual_share < 1:
            # Those that are left may be neighbours, which must not always send together.
            chosen = list(self._shuffled(is_suspect)[: max(1, self._random.binomial(is_suspect.sum(), 0.5))])
        waiting &= is_proven
        for node in sorted(chosen, key=lambda node: retests[node])[:most_pairs]:
            # One that depends on the load may need a partner under its own switch. Any other gets a fast one.
            unlikeness = np.abs(np.log((levels + 0.01) / (levels[node] + 0.01))) if has_risen[node] else levels < 0.8
            waiting[node] = True
            yield from self._pair(node, tried[node] + _TELLS_LITTLE * unlikeness, waiting)

    def _retests_under_one_switch(
        self, rail: int, is_suspect: Flags, waiting: Flags, tried: Floats
    ) -> Iterator[Couple]:
        """These cross no uplink, so any number can run at once."""
        group, is_proven = self._switches.group, self._on(rail, self._ports.is_full_partner)
        is_new = is_suspect & (self._on(rail, self._ports.retests) == 0)
        for node in self._shuffled(is_suspect, first=~is_new):
            # Slow ports with one rate look like a switch, and would be paired with each other for ever.
            may_be_slow_port = self._switches.is_held_back[node] and not is_new[node]
            is_mate = waiting & self._switches.is_placed & (group == group[node])
            is_untried = tried[node] < _TRIED_ON_THIS_RAIL
            is_mate &= is_proven | (is_suspect & (is_untried | (not may_be_slow_port)))
            is_mate[node] = waiting[node]
            # Two new suspects prove each other, which leaves the proven ports for those that have failed a retest.
            costs = tried[node] + _TELLS_LITTLE * (~is_new if is_new[node] else ~is_proven)
            for couple in self._pair(node, costs, is_mate):
                waiting[list(couple)] = False
                yield couple

    def _half_of(self, is_candidate: Flags, retests: Integers, levels: Floats) -> Integers:
        """Every second one of those that look alike, so that each uplink would lose half of its load."""
        candidates = np.flatnonzero(is_candidate)
        if len(candidates) < 2:
            return candidates
        least_retested: Integers = candidates[retests[candidates] == retests[candidates].min()]
        if len(least_retested) <= (len(candidates) + 1) // 2:
            return least_retested
        return least_retested[np.argsort(levels[least_retested])[::2]]

    def _pair(self, node: int, costs: Floats, waiting: Flags) -> Iterator[Couple]:
        """The node with its best partner among those that wait, if it waits itself and there is one."""
        if not waiting[node]:
            return
        waiting[node] = False
        partners = np.flatnonzero(waiting)
        if len(partners):
            partner = int(partners[(costs[partners] + self._random.random(len(partners))).argmin()])
            waiting[partner] = False
            self._tried[node, partner] = self._tried[partner, node] = _TRIED_ON_ANY_RAIL
            yield int(node), partner

    def _shuffled(self, is_chosen: Flags, first: Flags | None = None) -> Integers:
        nodes = self._random.permutation(np.flatnonzero(is_chosen))
        return nodes if first is None else nodes[np.argsort(~first[nodes], kind="stable")]

    def _tried_on(self, rail: int) -> Floats:
        return np.asarray(self._tried + _TRIED_ON_THIS_RAIL * self._tries(self._trials.rail == rail))

    def _tries(self, counts: Flags) -> Floats:
        tries = np.zeros((self._trials.node_count,) * 2)
        nodes = self._trials.nodes[counts]
        np.add.at(tries, (nodes, nodes[:, ::-1]), 1)
        return tries

    def _on(self, rail: int, of_each_port: np.ndarray) -> np.ndarray:
        return of_each_port[rail :: self._trials.rail_count]


def round_robin(node_count: int, turn: int) -> Iterator[Couple]:
    """The pairs of one turn. Every two nodes meet once in `turn_count(node_count)` turns."""
    seats = turn_count(node_count)
    if node_count > seats:
        yield turn % seats, seats
    for step in range(1, (seats + 1) // 2):
        yield (turn + step) % seats, (turn - step) % seats


def turn_count(node_count: int) -> int:
    return node_count - 1 + node_count % 2
