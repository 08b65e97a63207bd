"""What a worker tells the agent of a meeting."""

from dataclasses import dataclass

from gpuproof.errors import UnavailableError
from gpuproof.node.protocol import NodeFault
from gpuproof.record.meetings import Outcome


@dataclass(frozen=True)
class WorkerReply:
    outcome: Outcome
    sent_bytes: int = 0
    """In this meeting so far, with its warm-up."""


def failure_of(rail: int, error: UnavailableError) -> Outcome:
    is_hang = isinstance(error, NodeFault) and error.kind == "hang"
    return Outcome(rail=rail, failure="hang" if is_hang else "error", detail=str(error))
