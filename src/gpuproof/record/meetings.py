"""What a node's agent is told to do in a round, and what it reports."""

from pydantic import NonNegativeFloat, NonNegativeInt

from gpuproof.record.base import Model
from gpuproof.record.network import Failure


class Meeting(Model):
    """One endpoint's place in a ring, where each rank sends to the next. A pair is a ring of two."""

    rail: NonNegativeInt
    rank: NonNegativeInt
    rank_count: int
    is_all_reduce: bool = False
    first_rendezvous_id: str = ""
    """How to reach rank 0: NCCL's unique id, or an address with a token. It is empty until the nodes have offered."""
    next_rendezvous_id: str = ""
    """How to reach the next rank."""


class Outcome(Model):
    """What one endpoint received from the rank before it. For an all-reduce, the rate is the bus bandwidth."""

    rail: NonNegativeInt
    gb_s: NonNegativeFloat | None = None
    wrong_bytes: NonNegativeInt | None = None
    failure: Failure | None = None
    detail: str | None = None
