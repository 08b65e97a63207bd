"""Run the rounds of a network test."""

from collections.abc import Callable

from gpuproof.analysis.network.planner import plan_next_round
from gpuproof.node.network.protocol import Cluster
from gpuproof.record.network import Network


def measure_network(cluster: Cluster, network: Network, after_round: Callable[[], None] = lambda: None) -> None:
    """Each round joins `network` as it ends, so an interrupt loses only the one that was running."""
    network.nodes = cluster.nodes
    while plan := plan_next_round(network):
        if plan.purpose == "all-reduce":
            network.all_reduce = cluster.run_all_reduce(plan.ring, plan.rails)
            network.all_reduce_nodes = plan.ring
        else:
            flows = cluster.run_pairs(plan.pairs)
            for flow in flows:
                flow.round = len(network.rounds) + 1
            network.flows += flows
        network.rounds.append(plan.purpose)
        network.nodes = cluster.nodes
        after_round()
    cluster.look_again()
    network.nodes, network.is_finished = cluster.nodes, True
