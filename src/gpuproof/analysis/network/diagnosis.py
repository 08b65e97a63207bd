"""What a report shows of the network, beside its findings."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NodeGroup:
    """Nodes that are faster among themselves, as those under one switch are."""

    nodes: list[str]
    uplink_gb_s: float | None
    """The most that they sent to other nodes at once, on one rail. None if they were never seen to send together."""
    oversubscription: float | None
    """What their ports can send, over that."""


@dataclass(frozen=True)
class NetworkDiagnosis:
    groups: list[NodeGroup] = field(default_factory=list)
    oversubscription: float | None = None
    """Of the whole fabric, if it is oversubscribed: 2.0 is 2 to 1."""
    sound_gb_s: float | None = None
    """What a sound flow carries on the commonest kind of port."""
    all_reduce_gb_s: float | None = None
    """The bus bandwidth of all rails together."""
    tested_pairs: int = 0
    """Of nodes, on any rail."""
    possible_pairs: int = 0
    retest: list[str] = field(default_factory=list)
    """The nodes that are to blame, or that went unjudged."""
    retest_partners: list[str] = field(default_factory=list)
    """Sound nodes for those to be tested against."""
