"""Spoils of the inputs that the writers print."""

import random
from collections.abc import Iterator
from dataclasses import replace

from spoiling.inputs import DIRECTION, ERROR, GONE, LINK, SIZES, STRETCH, Spoil
from spoiling.text_spoils import appended_errors, cuts, reruns
from spoiling.trial import Fault, Trial
from spoiling.writers import Writer

_FAULTS_OF_KIND = {
    LINK: (
        Fault.HOST_LINK,
        Fault.PEER_LINK,
        Fault.ALL_PEER_LINKS,
        Fault.FEWER_NVLINKS,
        Fault.DEGRADED_PORT,
        Fault.SLOW_PORT,
    ),
    DIRECTION: (Fault.TO_GPU, Fault.FROM_GPU, Fault.TO_PEER, Fault.IN_PLACE),
    SIZES: (Fault.LARGEST_SIZES, Fault.LARGE_SIZES),
    STRETCH: (Fault.SLOW_STRETCH, Fault.LOW_CLOCK, Fault.HEAT, Fault.NARROW_LINK, Fault.LOW_LIMIT, Fault.CAPPED),
    GONE: (Fault.GONE,),
    ERROR: (Fault.ECC,),
}


def with_fault(trial: Trial, fault: Fault, rng: random.Random) -> Trial:
    """The fault, on GPUs drawn at random."""
    gpus = rng.sample(range(trial.machine.gpus), trial.machine.gpus)
    return replace(trial, fault=fault, gpu=gpus[0], peer=gpus[-1])


def written_spoils(writer: Writer, trial: Trial, rng: random.Random) -> Iterator[Spoil]:
    healthy = writer.input(trial)
    faults = writer.faults_on(trial.machine)
    for kind, faults_of_kind in _FAULTS_OF_KIND.items():
        for fault in faults_of_kind:
            if fault in faults:
                faulty = with_fault(trial, fault, rng)
                yield Spoil(kind, _described(faulty), healthy.with_text(writer.write(faulty)))
    if writer.is_benchmark:
        for fault in (Fault.EVERYTHING, rng.choice([fault for fault in faults if fault != Fault.GONE])):
            rerun = with_fault(replace(trial, seed=trial.seed + 1), fault, rng)
            yield from reruns(healthy, writer.write(rerun), _described(rerun), rng)
    yield from cuts(healthy, rng)
    yield from appended_errors(healthy, rng)


def _described(trial: Trial) -> str:
    if trial.fault in (Fault.PEER_LINK, Fault.TO_PEER):
        return f"{trial.fault} (GPUs {trial.gpu} and {trial.peer})"
    if trial.fault in (Fault.EVERYTHING, Fault.IN_PLACE, Fault.GONE, *_FAULTS_OF_KIND[SIZES]):
        return str(trial.fault)
    return f"{trial.fault} (GPU {trial.gpu})"
