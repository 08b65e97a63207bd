"""CPU time and size of each report on a large simulated cluster with many faults.

python benchmarks/network_reports.py [NODES [FLOWS]]
"""

import io
import random
import sys
from itertools import cycle
from time import process_time
from typing import get_args

from rich.console import Console

from gpuproof.api.assessment import assess
from gpuproof.node.simulated.cluster import SimulatedCluster
from gpuproof.node.simulated.cluster_spec import ClusterSpec, PortFaultKind
from gpuproof.probes.network import measure_network
from gpuproof.record.network import Network, Pair
from gpuproof.record.record import Record
from gpuproof.record.redact import redacted

NODES_PER_SWITCH, NODES_PER_FAULT, RAILS = 32, 20, 8
NODE_FAULTS = ("slow-node", "no-gpudirect", "socket-fallback", "hung-node")


def faulty_cluster(node_count, least_flows=0):
    """One node in 20 has a fault, of every kind in turn, and one switch has a thin uplink."""
    draw = random.Random(1)
    names = [f"node{number}" for number in range(1, node_count + 1)]
    draw.shuffle(names)
    switches = [
        {
            "nodes": names[start : start + NODES_PER_SWITCH],
            "uplink_gbit_s": 400 * NODES_PER_SWITCH / (1 if start else 3),
        }
        for start in range(0, node_count, NODES_PER_SWITCH)
    ]
    kinds = cycle([*get_args(PortFaultKind), *NODE_FAULTS])
    faults = [
        {"kind": kind, "parts": [node if kind in NODE_FAULTS else f"{node}/mlx5_{draw.randrange(RAILS)}"]}
        for node, kind in zip(draw.sample(names, node_count // NODES_PER_FAULT), kinds, strict=False)
    ]
    cluster = SimulatedCluster(ClusterSpec(nodes=node_count, rails=RAILS, switch=switches, fault=faults))
    network = Network(transport="nccl")
    measure_network(cluster, network)
    # The planner needs fewer rounds than the most that a record may hold.
    while len(network.flows) < least_flows:
        pairs = []
        for rail in range(RAILS):
            draw.shuffle(names)
            pairs += [Pair(rail, *ends) for ends in zip(names[::2], names[1::2], strict=False)]
        network.rounds.append("survey")
        for flow in cluster.run_pairs(pairs):
            flow.round = len(network.rounds)
            network.flows.append(flow)
    return assess(Record(network=network, simulated=True))


def as_text(renderable):
    stream = io.StringIO()
    Console(file=stream, width=80).print(renderable)
    return stream.getvalue()


def main(node_count=1024, least_flows=250_000):
    assessment = faulty_cluster(node_count, least_flows)
    print(f"{node_count:,} simulated nodes, {len(assessment.record.network.flows):,} flows")
    forms = {
        "card": lambda: as_text(assessment.to_terminal()),
        "--verbose": lambda: as_text(assessment.to_terminal(verbose=True)),
        "--ticket": assessment.to_ticket,
        "--json": assessment.to_json,
        "--html": assessment.to_html,
        "--redact": lambda: redacted(assessment.record),
    }
    for name, make in forms.items():
        start_s = process_time()
        result = make()
        size = f"{len(result):12,} bytes {len(result.splitlines()):6,} lines" if isinstance(result, str) else ""
        print(f"{name:10} {process_time() - start_s:5.2f} s of CPU {size}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
