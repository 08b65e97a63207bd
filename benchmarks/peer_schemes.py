"""How other tools look for bad nodes, replayed on a simulated cluster. They are models, not the tools themselves."""

from collections import Counter
from collections.abc import Iterable

from gpuproof.analysis.network.pairing import round_robin, turn_count
from gpuproof.node.simulated.cluster import SimulatedCluster
from gpuproof.record.network import Pair

# ClusterKit's default.
ALL_PAIRS_SHARE = 0.93
# Its sampling keeps large clusters within the benchmark's time.
MOST_SAMPLED_ROUNDS = 31
TWO_ROUNDS_SHARE = 0.8


def all_pairs(cluster: SimulatedCluster) -> tuple[set[str], int]:
    """As SuperBench and ClusterKit, which list slow pairs. A reader blames a node that is in most of its pairs."""
    names = [node.name for node in cluster.nodes]
    rates: dict[tuple[str, str], float] = {}
    for turn in range(min(turn_count(len(names)), MOST_SAMPLED_ROUNDS)):
        rates |= _worst_rates(
            cluster, [(names[first], names[second]) for first, second in round_robin(len(names), turn)]
        )
    limit = ALL_PAIRS_SHARE * max(rates.values())
    tried = Counter(node for pair in rates for node in pair)
    slow = Counter(node for pair, gb_s in rates.items() if gb_s < limit for node in pair)
    return {node for node in slow if 2 * slow[node] > tried[node]}, turn_count(len(names))


def two_rounds(cluster: SimulatedCluster) -> tuple[set[str], int]:
    """As Google's scanner and DLRover: each node of a slow pair meets one that passed, and is blamed if slow again."""
    names = [node.name for node in cluster.nodes]
    first_round = _worst_rates(cluster, zip(names[::2], names[1::2], strict=False))
    limit = TWO_ROUNDS_SHARE * max(first_round.values())
    passed = [node for pair, gb_s in first_round.items() if gb_s >= limit for node in pair]
    suspects = sorted(set(names) - set(passed))
    second_round = _worst_rates(cluster, zip(suspects, passed, strict=False))
    return {suspect for (suspect, _), gb_s in second_round.items() if gb_s < limit}, 2


def _worst_rates(cluster: SimulatedCluster, couples: Iterable[tuple[str, str]]) -> dict[tuple[str, str], float]:
    """Of any rail that both have, in either direction."""
    rails = {node.name: {endpoint.rail for endpoint in node.endpoints} for node in cluster.nodes}
    worst = dict.fromkeys(couples, float("inf"))
    pairs = [Pair(rail, first, second) for first, second in worst for rail in rails[first] & rails[second]]
    for flow in cluster.run_pairs(pairs):
        couple = (
            (flow.src_node, flow.dst_node)
            if (flow.src_node, flow.dst_node) in worst
            else (flow.dst_node, flow.src_node)
        )
        worst[couple] = min(worst[couple], flow.gb_s or 0)
    return {couple: gb_s if gb_s < float("inf") else 0.0 for couple, gb_s in worst.items()}
