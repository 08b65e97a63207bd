"""Judged networks for the tests of their reports."""

import io
from functools import cache

from rich.console import Console

from gpuproof.api.assessment import assess
from gpuproof.node.simulated.cluster import SimulatedCluster, open_simulated_cluster
from gpuproof.node.simulated.cluster_spec import ClusterSpec
from gpuproof.probes.network import measure_network
from gpuproof.record.base import Origin
from gpuproof.record.network import Network, NetworkFlow, NetworkNode
from gpuproof.record.record import Record


def measured(cluster, all_pairs=False):
    network = Network(transport="nccl", all_pairs=all_pairs)
    measure_network(cluster, network)
    return assess(Record(network=network, simulated=True))


@cache
def built_in(name):
    return measured(open_simulated_cluster(name))


def described(all_pairs=False, **spec):
    return measured(SimulatedCluster(ClusterSpec(**spec)), all_pairs)


def screen(assessment, verbose=False):
    stream = io.StringIO()
    Console(file=stream, width=80).print(assessment.to_terminal(verbose=verbose))
    return [line.rstrip() for line in stream.getvalue().splitlines()]


def changed(assessment, change):
    record = assessment.record.model_copy(deep=True)
    change(record.network)
    return assess(record)


def imported(names, slow=()):
    """Another tool's run between each two nodes, each in a file that is named after them."""
    flows = []
    for place, src in enumerate(names):
        for dst in names[place + 1 :]:
            gb_s = 20.0 if src in slow or dst in slow else 48.0
            origin = Origin(file=f"runs/{src}_{dst}.txt", line=9)
            flows.append(NetworkFlow(src_node=src, dst_node=dst, test="ib_write_bw", gb_s=gb_s, origin=origin))
    return assess(Record(network=Network(nodes=[NetworkNode(name=name) for name in names], flows=flows)))
