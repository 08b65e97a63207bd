"""`gpuproof fleet`."""

import os
import shlex
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gpuproof.cli import options, redaction
from gpuproof.cli.compare import Verbose, report_comparison
from gpuproof.cli.output import Output, tell
from gpuproof.cli.progress import step_progress
from gpuproof.cli.signals import signals_as_interrupts
from gpuproof.errors import InputError, UnavailableError
from gpuproof.text import count_of

if TYPE_CHECKING:
    from gpuproof.api.fleet import FleetProgress

Folder = Annotated[
    Path | None,
    Option("-o", "--output", metavar="FOLDER", help="Where to save each node's results. Default: a new folder."),
]
Resume = Annotated[bool, Option("--resume", help="Continue the run in FOLDER: check the nodes that didn't finish.")]
Parallel = Annotated[
    int | None, Option("--parallel", metavar="N", help="How many nodes to check at once. Default: 200.")
]
Timeout = Annotated[
    str | None, Option("--timeout", metavar="15m", help="Give up on a node after this long. Default: 15m plus --soak.")
]
Force = Annotated[
    bool,
    Option(
        "--force",
        help="Check the nodes again, and replace their results and any page. A failure is kept unless the "
        "new check finishes.",
    ),
]
Redact = Annotated[
    bool,
    Option(
        "--redact",
        callback=redaction.note_option,
        help="Replace names, UUIDs and serials in the report and the messages. The records in FOLDER keep them.",
    ),
]
_FOLDER_KEEPS_NAMES = "The folder of records keeps real host names, UUIDs and serials. Share only the report."


def fleet(
    ssh: options.Ssh = None,
    slurm: options.Slurm = None,
    kubernetes: options.Kubernetes = None,
    image: options.Image = None,
    namespace: options.Namespace = None,
    pod_patch: options.PodPatch = None,
    folder: Folder = None,
    resume: Resume = False,
    command: options.Command = "gpuproof",
    engine_options: options.EngineOptions = "",
    parallel: Parallel = None,
    timeout: Timeout = None,
    quick: options.Quick = False,
    only: options.Only = None,
    soak: options.Soak = None,
    gpus: options.Gpus = None,
    disk: options.Disk = None,
    simulate: options.Simulate = None,
    expect: options.Expect = None,
    ordered: options.Ordered = None,
    verbose: Verbose = False,
    ticket: options.Ticket = False,
    json: options.Json = False,
    markdown: options.Markdown = False,
    html: options.Html = None,
    redact: Redact = False,
    strict: options.Strict = False,
    force: Force = False,
) -> None:
    """Check many nodes through ssh, Slurm or Kubernetes, and find the bad ones."""
    from gpuproof.api.fleet import DEFAULT_PARALLEL, check_fleet

    host_lists = [hosts for hosts in (ssh, slurm, kubernetes) if hosts is not None]
    if len(host_lists) != 1:
        raise InputError("Name the nodes with either --ssh HOSTLIST, --slurm HOSTLIST or --kubernetes NODES.")
    if resume and folder is None:
        raise InputError("--resume continues an earlier run. Name its folder with -o.")
    output = Output(json, markdown, html, strict, force, data_file=folder, verbose=verbose, ticket=ticket)
    # A script may start a run for each rack in the same second.
    folder = folder or Path(f"gpuproof-fleet-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}")
    try:
        with signals_as_interrupts(), step_progress() as bar:
            comparison = check_fleet(
                host_lists[0],
                folder,
                slurm=slurm is not None,
                kubernetes=kubernetes is not None,
                image=image,
                namespace=namespace,
                pod_patch=pod_patch,
                engine_options=engine_options,
                command=command,
                quick=quick,
                only=only,
                soak_s=soak,
                gpus=gpus,
                disk=disk,
                simulate=simulate,
                expect=expect,
                ordered=ordered,
                parallel=DEFAULT_PARALLEL if parallel is None else parallel,
                timeout_s=timeout,
                resume=resume,
                overwrite=force,
                redact=redact,
                progress=lambda news: _show_progress(news, bar, redact=redact),
            )
    except KeyboardInterrupt:
        tell(f"Interrupted. To continue, run the same command with --resume -o {shlex.quote(str(folder))}")
        raise typer.Exit(UnavailableError.exit_status) from None
    status = report_comparison(output, comparison)
    tell(f"Records{', with real names' if redact else ''}: {folder}")
    raise typer.Exit(status)


def _show_progress(progress: "FleetProgress", bar: Callable[[str, str, float], None], *, redact: bool) -> None:
    if redact and progress.host is None:
        tell(_FOLDER_KEEPS_NAMES)
    if progress.verdict not in (None, "pass"):
        tell(f"{'A node' if redact else progress.host}: {progress.verdict}")
    bar("fleet", f"{progress.done:,} of {count_of(progress.total, 'node')}", progress.done / progress.total)
