"""Runs of perftest between two RDMA ports."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from gpuproof.record.base import Evidence, Model
from gpuproof.record.network import part_name
from gpuproof.units import KIB, format_size

LEAST_BANDWIDTH_BYTES = 64 * KIB
"""perftest's default. With smaller messages, the CPU sets the pace."""


class RdmaEnd(Model):
    host: str | None = None
    port: str | None = None
    """Such as `mlx5_2`."""
    queue_pair: str | None = None
    """Its number and its random first packet number, by which the client's and the server's output are joined."""

    @property
    def part(self) -> str | None:
        return part_name(self.host, self.port)


class RdmaRow(Model):
    size_bytes: NonNegativeInt
    gb_s: NonNegativeFloat | None = None
    """The average, one way and through one port."""
    latency_us: NonNegativeFloat | None = None
    """The median, or else the mean."""


class RdmaTest(Evidence):
    program: str | None = None
    """Such as `ib_write_bw`."""
    local: RdmaEnd = Field(default_factory=RdmaEnd)
    """The one that printed it: the client, if both did."""
    remote: RdmaEnd = Field(default_factory=RdmaEnd)
    is_server: bool = False
    link_layer: str | None = None
    is_both_ways: bool = False
    is_loopback: bool = False
    """Both ends are one port, which turns the packets round before they reach the cable."""
    uses_gpu_memory: bool = False
    rows: list[RdmaRow] = []
    failure: str | None = None
    """The words with which it gave up."""

    @property
    def name(self) -> str:
        """Equal for runs that should be alike."""
        largest_bytes = max((row.size_bytes for row in self.rows if row.gb_s is not None), default=None)
        words = [self.program or "perftest"]
        if self.is_both_ways:
            words.append("both ways")
        if self.uses_gpu_memory:
            words.append("from GPU memory")
        if self.is_loopback:
            words.append("in loopback")
        if largest_bytes is not None and largest_bytes < LEAST_BANDWIDTH_BYTES:
            words.append(f"at {format_size(largest_bytes)}")
        return " ".join(words)

    @property
    def best_gb_s(self) -> float | None:
        return max((row.gb_s for row in self.rows if row.gb_s is not None), default=None)
