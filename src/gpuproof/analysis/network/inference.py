"""All that the flows so far show. The planner and the rules both start from it."""

from dataclasses import dataclass

from gpuproof.analysis.network.paths import OddPath, are_too_many, odd_paths, odd_trials, unsteady_ports
from gpuproof.analysis.network.port_states import PortStates, port_states_of
from gpuproof.analysis.network.switches import Switches, switches_of
from gpuproof.analysis.network.trials import Flags, Trials, trials_of
from gpuproof.analysis.network.uplinks import Fabric, fabric_of
from gpuproof.record.network import Network


@dataclass(frozen=True)
class Inference:
    trials: Trials
    ports: PortStates
    switches: Switches
    fabric: Fabric
    is_odd: Flags
    """For each trial: it was slow or it failed, and neither a port nor an uplink explains that."""
    is_unsteady: bool
    """So many are odd that they can't each be a path of their own, and retests that pass prove little."""
    is_unsteady_port: Flags
    odd_paths: list[OddPath]


def infer(network: Network) -> Inference:
    trials = trials_of(network)
    ports = port_states_of(trials)
    switches = switches_of(trials, ports)
    if (ports.is_suspect | ports.is_slow).any() and not trials.is_under_load.all():
        # A retest under one switch crosses no uplink, so knowing the switches settles more ports.
        ports = port_states_of(trials, switches.routes_of(trials))
        switches = switches_of(trials, ports)
    fabric = fabric_of(trials, ports, switches)
    is_odd = odd_trials(trials, ports, switches, fabric)
    is_unsteady = are_too_many(trials, is_odd)
    is_unsteady_port = unsteady_ports(trials, is_odd & (not is_unsteady and not trials.is_imported))
    paths = [] if is_unsteady else odd_paths(trials, is_odd & ~is_unsteady_port[trials.ports].any(axis=1))
    return Inference(trials, ports, switches, fabric, is_odd, is_unsteady, is_unsteady_port, paths)
