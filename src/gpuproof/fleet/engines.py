"""Pick the engine and the hosts from the user's options."""

import shutil
from collections.abc import Sequence

from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.options import PodOptions
from gpuproof.fleet.session import Engine
from gpuproof.fleet.slurm import Slurm
from gpuproof.fleet.ssh import Ssh
from gpuproof.hostlist import expand


def choose_engine(
    nodes: str, *, slurm: bool = False, pods: PodOptions | None = None, options: Sequence[str] = ()
) -> tuple[Engine, list[str]]:
    """The engine, and the hosts that `nodes` names. It is Kubernetes with `pods`, and ssh by default."""
    if pods and slurm:
        raise InputError("Choose either Slurm or Kubernetes.")
    if pods:
        from gpuproof.fleet.kubernetes.engine import Kubernetes, prepare

        _require_programs(Kubernetes.needs)
        return prepare(nodes, options, pods)
    hosts = expand(nodes)
    engine = Slurm(options) if slurm else Ssh(options)
    _require_programs(engine.needs)
    return engine, hosts


def _require_programs(programs: Sequence[str]) -> None:
    for program in programs:
        if not shutil.which(program):
            raise InputError(f"There is no {program} on this machine's PATH. Install it, or run from a login node.")
