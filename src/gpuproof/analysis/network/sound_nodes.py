"""The nodes against which the flows show nothing."""

import numpy as np

from gpuproof.analysis.network.corruption import corrupting_ports
from gpuproof.analysis.network.inference import Inference
from gpuproof.analysis.network.trials import numbers_of
from gpuproof.record.network import Network


def ring_of_sound_nodes(network: Network, inference: Inference) -> tuple[list[str], list[int]]:
    """The nodes of the all-reduce, switch by switch, and its rails. No nodes if fewer than two are sound."""
    trials = inference.trials
    is_sound_port = inference.ports.is_full_partner & ~inference.is_unsteady_port
    for ports in corrupting_ports(trials):
        is_sound_port[list(ports)] = False
    rails = np.flatnonzero(2 * trials.count_on_rails(is_sound_port) > trials.nodes_with(is_sound_port).sum())
    is_sound = np.array([node.problem is None for node in network.nodes])
    is_sound &= trials.by_node_and_rail(is_sound_port)[:, rails].all(axis=1)
    for thin in inference.fabric.thin:
        is_sound[thin.uplink.nodes] = False
    for path in inference.odd_paths:
        is_sound[list(path.nodes)] = False
    nodes = sorted(numbers_of(is_sound), key=lambda node: inference.switches.group[node])
    if len(nodes) < 2 or not len(rails):
        return [], []
    return [trials.node_names[node] for node in nodes], rails.tolist()
