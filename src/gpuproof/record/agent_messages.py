"""The JSON lines between `gpuproof network` and its agents.

An agent speaks first, with a reply that holds only its version. Then each request gets one reply. An empty line only
tells the agent that the run is still alive.
"""

from typing import Literal

from gpuproof.record.base import Model
from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.network import NetworkNode, TransportName

# An agent that hears nothing for this long has lost its run, with no connection having closed.
SILENCE_S = 300.0


class AgentSettings(Model):
    transport: TransportName
    interface: str | None = None
    gpus: list[int] | None = None


class Request(Model):
    """Each action but `open` is the transport's method of that name."""

    action: Literal["open", "look", "offer", "connect", "run"]
    settings: AgentSettings | None = None
    meetings: list[Meeting] = []


class Reply(Model):
    gpuproof_agent: str
    """The version. In every release this key starts the line, which sets it apart from what login scripts print."""
    problem: str | None = None
    """Why the agent can't go on."""
    node: NetworkNode | None = None
    connect_deadline_s: float = 0
    run_deadline_s: float = 0
    rendezvous_ids: list[str] = []
    outcomes: list[Outcome] = []


def line_of(message: Request | Reply) -> bytes:
    return message.model_dump_json(exclude_defaults=True).encode() + b"\n"
