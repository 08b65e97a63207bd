"""What is said of a network with known faults, and how many pairs each round took to find them."""

from functools import partial

import pytest
from approved.lines import brief, judgement_lines, news
from network.reported import changed, described, imported

from gpuproof.hostlist import fold
from gpuproof.record.network import RailAllReduce
from gpuproof.record.ports import Port


def nodes(first, last):
    return [f"node{number}" for number in range(first, last + 1)]


def fault(kind, *parts, factor=None):
    return {"kind": kind, "parts": list(parts), "factor": factor}


def switches(size, *uplinks_gbit_s):
    return [
        {"nodes": nodes(size * place + 1, size * place + size), "uplink_gbit_s": gbit_s}
        for place, gbit_s in enumerate(uplinks_gbit_s)
    ]


def cluster(count, *faults, rails=2, **more):
    return partial(described, nodes=count, rails=rails, gpus=rails, fault=list(faults), **more)


def ports(name, count):
    return [f"{node}/{name}" for node in nodes(1, count)]


CLUSTERS = {
    "sound": cluster(8),
    "two sound nodes": cluster(2),
    "five sound nodes, all pairs": cluster(5, all_pairs=True),
    "ports of 1 Gb/s": cluster(4, port_gbit_s=1),
    "a port down": cluster(6, fault("port-down", "node2/mlx5_1"), rails=4),
    "half of a node's ports down": cluster(6, fault("port-down", "node2/mlx5_1")),
    "a degraded port": cluster(6, fault("degraded-port", "node3/mlx5_0")),
    "a port with errors": cluster(6, fault("port-errors", "node3/mlx5_0")),
    "a slow port": cluster(8, fault("slow-port", "node7/mlx5_1", factor=0.7)),
    "a port that is just fast enough": cluster(8, fault("slow-port", "node7/mlx5_1", factor=0.85)),
    "a port that carries nothing": cluster(6, fault("slow-port", "node4/mlx5_1", factor=0)),
    "five slow ports": cluster(16, fault("slow-port", *ports("mlx5_0", 5), factor=0.5)),
    "a slow port on one of two nodes": cluster(2, fault("slow-port", "node2/mlx5_1", factor=0.5)),
    "a slow port on one of three nodes": cluster(3, fault("slow-port", "node2/mlx5_1", factor=0.5)),
    "a slow rail": cluster(6, fault("slow-port", *ports("mlx5_1", 6), factor=0.5)),
    "all at 60%": cluster(6, fault("slow-node", *nodes(1, 6), factor=0.6)),
    "all at 30%": cluster(6, fault("slow-node", *nodes(1, 6), factor=0.3)),
    "a slow node": cluster(8, fault("slow-node", "node5", factor=0.5)),
    "a slow node with one rail": cluster(8, fault("slow-node", "node5", factor=0.5), rails=1),
    "a hung node": cluster(8, fault("hung-node", "node5")),
    "a hung node, all pairs": cluster(6, fault("hung-node", "node5"), all_pairs=True),
    "a hung node of two": cluster(2, fault("hung-node", "node2")),
    "wrong bytes": cluster(6, fault("corrupt-port", "node1/mlx5_1")),
    "wrong bytes between two nodes": cluster(2, fault("corrupt-port", "node1/mlx5_1")),
    "no GPUDirect": cluster(6, fault("no-gpudirect", "node6")),
    "no GPUDirect, at no cost": cluster(6, fault("no-gpudirect", "node6", factor=1)),
    "no GPUDirect anywhere, at no cost": cluster(4, fault("no-gpudirect", *nodes(1, 4), factor=1)),
    "sockets": cluster(6, fault("socket-fallback", "node2", "node3")),
    "a slow path": cluster(6, fault("slow-path", "node2", "node5", factor=0.4), all_pairs=True),
    "two slow paths": cluster(
        16, fault("slow-path", "node2", "node5"), fault("slow-path", "node1", "node8"), all_pairs=True
    ),
    "an uplink at half": cluster(16, switch=switches(4, 1600, 800, 1600, 1600)),
    "an uplink at two thirds": cluster(32, switch=switches(8, 3200, 3200, 2100, 3200)),
    "two thin uplinks": cluster(48, switch=switches(8, 1600, 3200, 800, 3200, 3200, 3200), noise=0.03),
    "a thin uplink with a slow port behind it": cluster(
        32, fault("slow-port", "node3/mlx5_0", factor=0.3), switch=switches(8, 1600, 3200, 3200, 3200)
    ),
    "a thin uplink above 32 of 160 nodes": cluster(160, switch=switches(32, 5000), rails=1),
    "two sides": cluster(16, switch=switches(8, 800, 3200)),
    "2 to 1": cluster(24, switch=switches(6, *[1200] * 4)),
    "4 to 1, with one rail": cluster(32, switch=switches(8, *[800] * 4), rails=1),
    "8 to 3, with a thin uplink": cluster(48, switch=switches(8, 1200, 1200, 500, 1200, 1200, 1200), rails=4),
    "2 to 1, with slow parts": cluster(
        48,
        fault("slow-port", "node3/mlx5_0", factor=0.6),
        fault("slow-node", "node20", factor=0.3),
        switch=switches(8, *[1600] * 6),
    ),
    "3 to 1, with too many switches to find": cluster(96, switch=switches(4, *[530] * 24), rails=1),
}


def network_lines(assessment):
    network = assessment.record.network
    if network.transport:
        yield "rounds: " + ", ".join(
            f"{purpose} {sum(flow.round == number for flow in network.flows) // 2}"
            for number, purpose in enumerate(network.rounds, 1)
        )
        yield f"ring: {fold(network.all_reduce_nodes)} on rails {[each.rail for each in network.all_reduce]}"
    yield from judgement_lines(assessment)
    diagnosis = dict(vars(assessment.network))
    for group in diagnosis.pop("groups"):
        yield f"group: {brief(vars(group) | {'nodes': fold(group.nodes)})}"
    yield brief(diagnosis | {name: fold(diagnosis[name]) for name in ("retest", "retest_partners")})


@pytest.mark.parametrize("case", CLUSTERS)
def test_clusters(approved, case):
    approved(network_lines(CLUSTERS[case]()))


def on(choose, **values):
    def change(network):
        for each in choose(network):
            for name, value in values.items():
                setattr(each, name, value)

    return change


def whole(network):
    return [network]


def node(*places):
    return lambda network: [network.nodes[place] for place in places]


def endpoints(network):
    return [endpoint for each in network.nodes for endpoint in each.endpoints]


def flows_of(*names, port=None, since=0):
    return lambda network: [
        flow
        for flow in network.flows
        if set(names) <= {flow.src_node, flow.dst_node} and port in (None, flow.src_port) and (flow.round or 0) >= since
    ]


def all_reduce(*results):
    return on(whole, all_reduce=[RailAllReduce(rail=rail, **each) for rail, each in enumerate(results)])


def together(*changes):
    return lambda network: [change(network) for change in changes]


FAILED = {"gb_s": None, "failure": "error", "detail": "Connection refused."}
OVER_TCP = together(on(whole, transport="tcp"), on(endpoints, nccl_network=None, uses_gpudirect=None))
CHANGES = {
    "stopped": on(whole, is_finished=False, all_reduce=[]),
    "silent nodes": on(node(1, 2), problem="It let a deadline pass.", stopped_answering=True),
    "absent nodes": on(node(1, 2), problem="It has no gpuproof. Install it."),
    "busy GPUs": on(node(1), busy_gpus=[1]),
    "GPUs left out": on(node(0, 1), gpus_not_chosen=[2, 3]),
    "two names for a machine": on(node(1, 4), identity="same"),
    "a rail is missing": lambda network: (network.nodes[2].endpoints.pop(), network.nodes[2].ports.pop()),
    "a rail is unused": lambda network: network.nodes[2].ports.append(
        Port(**dict(network.nodes[2].ports[0]) | {"device": "mlx5_7"})
    ),
    "49% left by the port": on(lambda network: endpoints(network)[:1], sent_bytes=100, counted_bytes=49),
    "50% left by the port": on(lambda network: endpoints(network)[:1], sent_bytes=100, counted_bytes=50),
    "one port without GPUDirect": on(lambda network: endpoints(network)[:1], uses_gpudirect=False),
    "a silent NCCL log": on(endpoints, nccl_network=None, uses_gpudirect=None),
    "TCP": OVER_TCP,
    "TCP under the line rate": together(OVER_TCP, on(endpoints, gbit_s=1600), on(node(*range(8)), ports=[])),
    "a node's transfers fail": on(flows_of("node3"), **FAILED),
    "every transfer fails": together(on(flows_of(), **FAILED), on(whole, all_reduce=[], all_reduce_nodes=[])),
    "a node turns slow": on(flows_of("node3", since=2), gb_s=10.0),
    "a port turns slow": on(flows_of("node3", port="mlx5_1", since=2), gb_s=10.0),
    "a pair is slow once": on(lambda network: network.flows[-2:], gb_s=10.0),
    "a pair fails": on(flows_of("node1", "node2"), **FAILED),
    "a port is slow and never retested": on(flows_of("node3", port="mlx5_1"), gb_s=10.0),
    "all-reduce at 51%": all_reduce({"bus_gb_s": 24.5}, {"bus_gb_s": 45.0}),
    "all-reduce at 46%": all_reduce({"bus_gb_s": 45.0}, {"bus_gb_s": 22.0}),
    "all-reduce at 27%": all_reduce({"bus_gb_s": 13.0}, {"bus_gb_s": 45.0}),
    "all-reduce hangs": all_reduce({"failure": "hang"}, {"bus_gb_s": 45.0}),
    "a ring over TCP fails": together(OVER_TCP, all_reduce(*[{"failure": "error", "detail": "Broken pipe."}] * 2)),
    "all-reduce is wrong": all_reduce({"bus_gb_s": 45.0, "wrong_bytes": 3}, {"bus_gb_s": 45.0, "wrong_bytes": 4}),
    "all-reduce lost a node": all_reduce(),
}


@pytest.fixture(scope="module")
def sound():
    return CLUSTERS["sound"]()


@pytest.mark.parametrize("case", CHANGES)
def test_changed_clusters(approved, sound, case):
    approved(news(network_lines(changed(sound, CHANGES[case])), network_lines(sound)))


def slow_between(left, right):
    def choose(network):
        return [flow for flow in network.flows if flow.src_node in left and flow.dst_node in right]

    return on(choose, gb_s=20.0)


RUNS = {
    "sound": lambda: imported(nodes(1, 4)),
    "a slow node": lambda: imported(nodes(1, 5), slow=["node2"]),
    "a slow node of three": lambda: imported(nodes(1, 3), slow=["node2"]),
    "a slow pair": lambda: changed(imported(nodes(1, 6)), slow_between(["node2"], ["node5"])),
    "two sides": lambda: changed(imported(nodes(1, 8)), slow_between(nodes(1, 4), nodes(5, 8))),
    "three sides": lambda: changed(
        imported(nodes(1, 9)), together(slow_between(nodes(1, 3), nodes(4, 9)), slow_between(nodes(4, 6), nodes(7, 9)))
    ),
    "a slow group": lambda: changed(imported(nodes(1, 12)), slow_between(nodes(1, 3), nodes(4, 12))),
    "a node that fails": lambda: changed(imported(nodes(1, 4)), on(flows_of("node4"), **FAILED)),
}


@pytest.mark.parametrize("case", RUNS)
def test_runs_between_nodes(approved, case):
    approved(network_lines(RUNS[case]()))
