"""Which ports change the bytes that pass through them."""

from collections import defaultdict

from gpuproof.analysis.network.trials import Trials


def corrupt_trials(trials: Trials) -> list[int]:
    return [number for number, flows in enumerate(trials.flows) if flows[0].wrong_bytes or flows[-1].wrong_bytes]


def corrupting_ports(trials: Trials) -> list[tuple[int, ...]]:
    """The fewest ports that explain all wrong bytes. Two stand together where the flows can't tell which it is."""
    partners: dict[int, set[int]] = defaultdict(set)
    for first, second in trials.ports[corrupt_trials(trials)].tolist():
        partners[first].add(second)
        partners[second].add(first)
    blamed: list[tuple[int, ...]] = []
    while any(partners.values()):
        port = max(partners, key=lambda port: len(partners[port]))
        own_partners = partners.pop(port)
        blamed.append((port,) if len(own_partners) > 1 else (port, *own_partners))
        for partner in own_partners:
            partners[partner].discard(port)
    return blamed
