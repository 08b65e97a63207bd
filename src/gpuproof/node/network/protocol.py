"""All that a network test can ask of a cluster, and all that an agent can ask of its node."""

from collections.abc import Sequence
from typing import Protocol

from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.network import NetworkFlow, NetworkNode, Pair, RailAllReduce


class Cluster(Protocol):
    """Real nodes behind their agents, or simulated ones. Trouble with a node becomes its `problem`, not an error."""

    @property
    def nodes(self) -> list[NetworkNode]:
        """Every node that was asked for, as last seen."""

    def run_pairs(self, pairs: Sequence[Pair]) -> list[NetworkFlow]:
        """One round: a flow each way for each pair, all at once. The caller numbers the round.

        A pair with a node that drops out meanwhile gives no flows.
        """

    def run_all_reduce(self, nodes: Sequence[str], rails: Sequence[int]) -> list[RailAllReduce]:
        """One round: a ring through these nodes on each of these rails. Nothing, if a node drops out meanwhile."""

    def look_again(self) -> None:
        """Read the ports and their counters again, and how each endpoint's bytes have travelled."""


class Transport(Protocol):
    """One node's side of the traffic. In each round the agent calls `offer`, `connect` and `run`, in that order.

    Each call ends by its own deadline. A meeting that fails or hangs costs no other meeting, and no later round.
    """

    connect_deadline_s: float
    """The longest that `offer` or `connect` takes."""
    run_deadline_s: float
    """The longest that `run` takes."""

    def look(self) -> NetworkNode:
        """The node as it is now, with its ports' counters since the first look. The caller gives it its name."""

    def offer(self, meetings: Sequence[Meeting]) -> list[str]:
        """For each meeting, the rendezvous id by which others reach this endpoint."""

    def connect(self, meetings: Sequence[Meeting]) -> None:
        """Join the meetings and warm up. Those that fail say so in `run`.

        They are those that were offered, less any in which a node has dropped out since. So there may be none.
        """

    def run(self) -> list[Outcome]:
        """Send and receive in all meetings at once, for a fixed time, so that the flows of a round overlap."""

    def close(self) -> None: ...
