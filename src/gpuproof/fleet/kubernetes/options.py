"""What a run asks of Kubernetes."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PodOptions:
    image: str
    namespace: str | None = None
    """That of the user's context by default."""
    patch_file: Path | None = None
    """A strategic merge patch, in YAML or JSON."""
    needs_gpus: bool = True
    """Whether a node that offers none is left out."""
    takes_rdma: bool = False
