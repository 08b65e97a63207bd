"""Pick the engine and the hosts from the user's options."""

import shutil
from collections.abc import Sequence

from gpuproof.errors import InputError
from gpuproof.fleet.session import Engine
from gpuproof.fleet.slurm import Slurm
from gpuproof.fleet.ssh import Ssh
from gpuproof.hostlist import expand


def choose_engine(nodes: str, *, slurm: bool = False, options: Sequence[str] = ()) -> tuple[Engine, list[str]]:
    """The engine, which is ssh unless another is asked for, and the hosts that `nodes` names."""
    hosts = expand(nodes)
    engine = Slurm(options) if slurm else Ssh(options)
    for program in engine.needs:
        if not shutil.which(program):
            raise InputError(f"There is no {program} on this machine's PATH. Install it, or run from a login node.")
    return engine, hosts
