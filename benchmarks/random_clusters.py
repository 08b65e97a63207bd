"""Seeded, random clusters with planted faults, and what a right verdict on each would name."""

import math
import random
from dataclasses import dataclass, field

from gpuproof.node.simulated.cluster_spec import ClusterFaultSpec, ClusterSpec, SwitchSpec

PORT_GBIT_S = 400
FINDING_OF_FAULT = {"corrupt-port": "data-corruption", "hung-node": "hang"}
PORT_FAULTS = ["slow-port"] * 4 + ["port-down", "degraded-port", "port-errors", "corrupt-port"]
NODE_FAULTS = ["slow-node"] * 2 + ["no-gpudirect", "socket-fallback", "hung-node"]


@dataclass
class RandomCluster:
    spec: ClusterSpec
    oversubscription: int
    planted: dict[str, str] = field(default_factory=dict)
    """The finding's id for each bad port and node."""
    thin_switches: list[set[str]] = field(default_factory=list)

    @property
    def is_healthy(self) -> bool:
        return not self.planted and not self.thin_switches


def random_cluster(seed: int, noise: float = 0.01, most_nodes: int = 1024, least_nodes: int = 2) -> RandomCluster:
    draw = random.Random(seed)
    node_count = round(math.exp(draw.uniform(math.log(least_nodes), math.log(most_nodes))))
    names = [f"node{number}" for number in range(1, node_count + 1)]
    shuffled = draw.sample(names, node_count)
    switch_size = draw.choice([size for size in (4, 8, 16, 32) if size == 4 or size <= node_count / 2])
    if node_count > 128:
        switch_size = draw.choice([16, 32])
    members = [shuffled[start : start + switch_size] for start in range(0, node_count, switch_size)]
    # With two switches, an oversubscribed fabric can't be told from a thin uplink.
    oversubscription = draw.choice([1, 1, 1, 1, 2, 3, 4]) if node_count >= 4 * switch_size else 1
    uplink_gbit_s = switch_size * PORT_GBIT_S / oversubscription
    spec = ClusterSpec(
        nodes=node_count,
        rails=draw.choice([1, 2, 4, 8, 8, 8]),
        port_gbit_s=PORT_GBIT_S,
        noise=noise,
        seed=seed,
        switch=[SwitchSpec(nodes=nodes, uplink_gbit_s=uplink_gbit_s) for nodes in members],
    )
    cluster = RandomCluster(spec, oversubscription)
    if seed % 4:
        for node in draw.sample(names, draw.randint(1, max(1, node_count // 20))):
            if draw.random() > 0.25 or not _thin_an_uplink(cluster, draw, switch_size, uplink_gbit_s):
                _plant_fault(cluster, draw, node)
    return cluster


def _thin_an_uplink(cluster: RandomCluster, draw: random.Random, switch_size: int, uplink_gbit_s: float) -> bool:
    """Of a full switch. At most a quarter of the switches are thin, or else one."""
    switches = cluster.spec.switch
    full = [each for each in switches if len(each.nodes) == switch_size and each.uplink_gbit_s == uplink_gbit_s]
    if len(full) < 2 or len(cluster.thin_switches) >= max(1, len(switches) // 4):
        return False
    switch = draw.choice(full)
    switch.uplink_gbit_s *= draw.choice([0.5, 0.5, 0.25, draw.uniform(0, 0.5), draw.uniform(0, 0.5)])
    cluster.thin_switches.append(set(switch.nodes))
    return True


def _plant_fault(cluster: RandomCluster, draw: random.Random, node: str) -> None:
    spec = cluster.spec
    kind = draw.choice(PORT_FAULTS + NODE_FAULTS)
    if kind == "slow-node" and spec.rails == 1:
        kind = "slow-port"
    part = node if kind in NODE_FAULTS else f"{node}/{draw.choice(spec.port_names)}"
    factor = draw.choice([0.7, 0.5, 0.0, draw.uniform(0, 0.7), draw.uniform(0, 0.7)]) if "slow" in kind else None
    spec.fault.append(ClusterFaultSpec.model_validate({"kind": kind, "parts": [part], "factor": factor}))
    cluster.planted[part] = FINDING_OF_FAULT.get(kind, kind)


def mistakes(cluster: RandomCluster, findings: list) -> list[str]:
    """How the findings differ from the planted faults. Under 4 nodes or 4 switches, naming candidates is right."""
    alarms = [finding for finding in findings if finding.severity != "info"]
    named = {part: finding.id for finding in alarms if finding.id != "slow-uplink" for part in finding.parts}
    wrong = [f"{finding.id} names nothing" for finding in alarms if not finding.parts]
    if cluster.spec.nodes < 4 and cluster.planted:
        nodes_named = {part.partition("/")[0] for part in named}
        missed = [part for part in cluster.planted if part.partition("/")[0] not in nodes_named]
        return wrong + [f"missed {part}" for part in missed]
    wrong += [f"missed {kind} {part}" for part, kind in cluster.planted.items() if named.get(part) != kind]
    wrong += [f"blamed {kind} {part}" for part, kind in named.items() if part not in cluster.planted]
    return wrong + _uplink_mistakes(cluster, [set(each.parts) for each in alarms if each.id == "slow-uplink"])


def _uplink_mistakes(cluster: RandomCluster, named: list[set[str]]) -> list[str]:
    """A node with a fault of its own may be too slow, or too dead, to show which switch it is under."""
    faulty = {part.partition("/")[0] for part in cluster.planted}
    wrong = []
    for nodes in cluster.thin_switches:
        is_exact = len(cluster.spec.switch) >= 4
        found = next((each for each in named if nodes - faulty <= each and (each <= nodes or not is_exact)), None)
        if found:
            named.remove(found)
        else:
            wrong.append(f"missed the uplink of {len(nodes)} nodes")
    return wrong + [f"blamed an uplink of {len(nodes)} nodes" for nodes in named]
