"""Measuring this node."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Literal

from gpuproof.api.analyze import expectations_in, orders_in
from gpuproof.api.arguments import (
    GpuChoice,
    Names,
    Seconds,
    StrPath,
    gpus_of,
    names_of,
    optional_path_of,
    optional_seconds_of,
    require_callable,
)
from gpuproof.api.assessment import Assessment, assess
from gpuproof.api.nodes import open_host, open_node
from gpuproof.api.record_file import RecordFile
from gpuproof.errors import InputError, UnavailableError
from gpuproof.files import sole_writer
from gpuproof.node.cuda.deadline import DriverError
from gpuproof.node.cuda.host import describe_host
from gpuproof.node.protocol import Node, NoGpuError
from gpuproof.probes.host_step import DiskChoice, HostRun
from gpuproof.probes.run import Run
from gpuproof.probes.steps import note_failed_start, run_host_steps, run_steps, start
from gpuproof.record.events import Event
from gpuproof.record.record import Record
from gpuproof.record.run import STEP_NAMES, Step, StepName
from gpuproof.version import __version__

StepProgress = Callable[[str, str, float], None]
"""Told the step, what it is doing, and how far it has come, from 0 to 1."""

# A week. Anything longer is a mistyped unit.
MAX_SOAK_S = 7 * 24 * 3600


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a check. `assessment` judges what had been measured, and is never a pass."""

    def __init__(self, assessment: Assessment) -> None:
        super().__init__()
        self.assessment = assessment


class NothingToCheck(UnavailableError):
    """This machine has no driver or no GPU. `assessment` says so, and is `incomplete`."""

    assessment: Assessment


def choose_steps(
    *, quick: bool = False, only: Sequence[str] | None = None, soak_s: float | None = None, disk: DiskChoice = None
) -> list[StepName]:
    """The steps that these options ask for. Raises if they contradict each other."""
    asked = set(STEP_NAMES) - ({"soak"} if quick else set()) if only is None else {name.lower() for name in only}
    if (unknown := asked - set(STEP_NAMES)) or not asked:
        raise InputError(f"--only: {min(unknown, default='')!r} is not a step. Choose from {', '.join(STEP_NAMES)}.")
    if quick and "soak" in asked:
        raise InputError("--quick leaves out the soak, which --only asks for. Drop one of them.")
    if soak_s is not None and "soak" not in asked:
        raise InputError(f"--soak sets the length of a step that {'--quick' if quick else '--only'} leaves out.")
    if soak_s is not None and not 0 < soak_s <= MAX_SOAK_S:
        raise InputError("--soak must be over 0 s, and at most a week.")
    if disk and "host" not in asked:
        raise InputError("--disk names a folder for the step host, which --only leaves out.")
    return [name for name in STEP_NAMES if name in asked or name == "inventory"]


def new_record(*, simulated: bool) -> Record:
    return Record(simulated=simulated, gpuproof_version=__version__, started_at=datetime.now(UTC))


def new_run(node: Node, record: Record, progress: StepProgress | None) -> Run:
    run = Run(node, record)
    if progress:
        run.progress = lambda activity, share: progress(run.step, activity, share)
    return run


def check(
    *,
    quick: bool = False,
    only: Names | None = None,
    soak_s: Seconds | None = None,
    gpus: GpuChoice | None = None,
    disk: StrPath | Literal[False] | None = None,
    simulate: StrPath | None = None,
    expect: StrPath | None = None,
    ordered: str | None = None,
    output: StrPath | None = None,
    overwrite: bool = False,
    redact: bool = False,
    progress: StepProgress | None = None,
) -> Assessment:
    """Measure this node, or a simulated one, and judge it.

    `ordered` is what the node should hold, such as `8 x H100 SXM`.
    `disk` is the folder whose disk is timed: by default the current one, if it is local. False writes no test file.
    The record is rewritten at `output` after each step. Ctrl-C raises `Interrupted`, which holds what was measured.
    With no driver or no GPU, it saves a record that says so and raises `UnavailableError`, unless only the host was
    asked for. A driver that is too old or broken is a verdict, like any other fault of the node. With `overwrite`, a
    failing record at `output` stays until this check has measured something or found a fault.
    """
    soak_s, path = optional_seconds_of("soak_s", soak_s), optional_path_of("output", output)
    require_callable("progress", progress)
    record = new_record(simulated=simulate is not None)
    folder: DiskChoice = False if disk is False else optional_path_of("disk", disk)
    steps = choose_steps(quick=quick, only=names_of("only", only), soak_s=soak_s, disk=folder)
    if folder and simulate is None and not os.path.isdir(folder):  # noqa: PTH112 (Path's raises if access is denied)
        raise InputError(f"--disk: {folder} is not a folder. Name one on the disk that is to be tested.")
    record.steps = [Step(name=name) for name in steps]
    record.expectations, record.orders = expectations_in(expect) or [], orders_in(ordered)
    with sole_writer(path, overwrite=overwrite) if path else nullcontext():
        _measure(record, simulate, gpus_of(gpus), soak_s, folder, path, redact, progress)
    return assess(record, redact=redact)


def _measure(
    record: Record,
    simulate: StrPath | None,
    gpus: Sequence[int] | None,
    soak_s: float | None,
    disk: DiskChoice,
    output: Path | None,
    redact: bool,
    progress: StepProgress | None,
) -> None:
    file = RecordFile(record, output, redact=redact)
    host_run = HostRun(partial(open_host, simulate), record, disk)
    started_s = perf_counter()
    try:
        if progress:
            host_run.progress = partial(progress, "host")
            progress("inventory", "opening the driver", 0)
        try:
            with closing(open_node(simulate)) as node:
                run = new_run(node, record, progress)
                run.soak_s, run.save = soak_s, file.save
                start(run, gpus, started_s)
                # A place that can't be written at all is refused now, before the work.
                file.save_or_raise()
                run_steps(run, host_run)
        except UnavailableError as error:
            _go_on_without_gpus(error, host_run, file, redact)
    except KeyboardInterrupt:
        file.save()
        raise Interrupted(assess(record, redact=redact)) from None


def _go_on_without_gpus(error: UnavailableError, host_run: HostRun, file: RecordFile, redact: bool) -> None:
    """A machine that has no GPU at all is refused at once, unless only its host was asked for."""
    record = host_run.record
    if not record.gpus:
        record.host = describe_host()
    note_failed_start(record, error)
    _note_unready_fabric(record, error)
    file.save()
    if isinstance(error, NoGpuError) and not record.is_of_host_alone:
        refusal = NothingToCheck(f"{error} {file.kept_notice}" if file.kept_notice else str(error))
        refusal.assessment = assess(record, redact=redact)
        raise refusal from None
    run_host_steps(host_run)
    file.save()


def _note_unready_fabric(record: Record, error: UnavailableError) -> None:
    """A GPU before Hopper reports no fabric state, so CUDA's refusal is the only sign."""
    is_reported = any(look.fabric and look.fabric.failures for look in record.health)
    if isinstance(error, DriverError) and error.code == "CUDA_ERROR_SYSTEM_NOT_READY" and not is_reported:
        record.events.append(Event(kind="check-fabric-not-ready", message=f"error 802, {error.code}"))
