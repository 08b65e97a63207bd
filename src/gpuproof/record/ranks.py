"""What the ranks of a job said of themselves. The rank that complains is seldom the one at fault."""

from typing import Annotated, Literal

from pydantic import Field

from gpuproof.record.events import Logged

# Several times the largest jobs.
MAX_RANKS = 1_000_000

Rank = Annotated[int, Field(ge=0, lt=MAX_RANKS)]
ReportKind = Literal[
    "joined",  # It set up a communicator.
    "timed-out",  # It gave up waiting for a collective.
    "progress",  # It told how far it had got in a process group.
    "stuck",  # Its watchdog itself hung.
    "mismatch",  # It found that the ranks called different collectives.
    "raised",  # The program's own error.
    "cuda-failed",  # With an error that the program, the driver or the GPU may have caused.
    "crashed",  # By a signal such as SIGSEGV.
    "killed",  # By SIGKILL, or by the scheduler.
    "exited",  # With a status that doesn't say why.
    "transfer-failed",  # Between hosts.
    "flushed",  # A transfer was dropped after an earlier error.
    "lost-peer",  # It failed because another rank had gone.
]


class RankReport(Logged):
    kind: ReportKind
    rank: Rank | None = None
    """In the whole job. None if the line doesn't say."""
    world_size: Annotated[int, Field(ge=1, le=MAX_RANKS)] | None = None
    """The size of the communicator that it joined. The largest is taken for the job's."""
    group: str | None = None
    """The process group's name. The default group, which has every rank, is `0`."""
    group_rank: Rank | None = None
    sequence: int | None = None
    """The number, within its group, of the collective that didn't finish."""
    operation: str | None = None
    elements: int | None = None
    waited_s: float | None = None
    last_enqueued: int | None = None
    last_completed: int | None = None
    is_beside_cut: bool = False
    """The log marks lines as left out just above or below it, as with `...`."""
