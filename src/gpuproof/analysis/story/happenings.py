"""What the rules give the story."""

from dataclasses import dataclass
from enum import IntEnum

from gpuproof.record.base import Origin
from gpuproof.record.events import Moment


class Role(IntEnum):
    """What an event can be in a crash. Where clocks can't tell which came first, the lowest is the likeliest cause."""

    HARDWARE = 0
    """A GPU, a link, a port or the host broke."""
    SYSTEM = 1
    """The machine stopped the job with nothing broken, as the OOM killer does, or a service that isn't running."""
    NETWORK = 2
    """A transfer between hosts failed, which the path or a dead peer may explain."""
    PROGRAM = 3
    """The job's own error."""
    CONSEQUENCE = 4
    """It follows from something else, as a time-out does."""


@dataclass(frozen=True)
class Happening:
    role: Role
    clause: str
    """In the past tense, without its time: `GPU 3 of node7 fell off the bus`."""
    moment: Moment | None = None
    origin: Origin | None = None
    host: str | None = None
    last_moment: Moment | None = None
    """If it was logged again and again."""
    waited_s: float = 0
    """For a time-out, how long before it the trouble began."""
    finding_id: str | None = None
    waiting_hosts: frozenset[str] = frozenset()
    """For a time-out whose late ranks are on known hosts, the job's other hosts."""
