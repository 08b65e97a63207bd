"""`gpuproof network`."""

from typing import Annotated, Literal

import typer
from typer import Option

from gpuproof.cli import options
from gpuproof.cli.output import Output, tell
from gpuproof.cli.progress import step_progress
from gpuproof.cli.signals import signals_as_interrupts
from gpuproof.errors import InputError
from gpuproof.files import new_file_unless_named

Simulate = Annotated[
    str | None,
    Option("--simulate", metavar="CLUSTER", help="Try it on a built-in cluster, or one from a TOML file."),
]
Transport = Annotated[
    Literal["nccl", "tcp"],
    Option("--transport", help="nccl sends from GPU to GPU, as jobs do. tcp needs no GPU."),
]
Interface = Annotated[
    str | None,
    Option(
        "--interface",
        metavar="NAME",
        help="The interface for tcp, by default that of the default route. With nccl, where its ranks meet.",
    ),
]
AllPairs = Annotated[bool, Option("--all-pairs", help="Try every pair of nodes, which takes a round for each node.")]
Timeout = Annotated[
    str | None,
    Option("--timeout", metavar="30m", help="Stop the whole test after this long. Default: 30m, more for --all-pairs."),
]


def network(
    ssh: options.Ssh = None,
    slurm: options.Slurm = None,
    kubernetes: options.Kubernetes = None,
    image: options.Image = None,
    namespace: options.Namespace = None,
    pod_patch: options.PodPatch = None,
    simulate: Simulate = None,
    transport: Transport = "nccl",
    interface: Interface = None,
    all_pairs: AllPairs = False,
    gpus: options.Gpus = None,
    command: options.Command = "gpuproof",
    engine_options: options.EngineOptions = "",
    timeout: Timeout = None,
    record: options.RecordPath = None,
    verbose: options.Verbose = False,
    ticket: options.Ticket = False,
    json: options.Json = False,
    markdown: options.Markdown = False,
    html: options.Html = None,
    redact: options.Redact = False,
    strict: options.Strict = False,
    force: options.Force = False,
) -> None:
    """Test the network between nodes, and name the bad port, node or uplink."""
    from gpuproof.api.check import Interrupted
    from gpuproof.api.network import check_network

    host_lists = [hosts for hosts in (ssh, slurm, kubernetes) if hosts is not None]
    if len(host_lists) != (1 if simulate is None else 0):
        raise InputError("Name the nodes with one of --ssh, --slurm and --kubernetes, or a cluster with --simulate.")
    output = Output(json, markdown, html, strict, force, data_file=record, verbose=verbose, ticket=ticket)
    prints_record = output.prints_record()
    with new_file_unless_named(record, "network", ".json") as path:
        try:
            with signals_as_interrupts(), step_progress() as progress:
                assessment = check_network(
                    host_lists[0] if host_lists else None,
                    slurm=slurm is not None,
                    kubernetes=kubernetes is not None,
                    image=image,
                    namespace=namespace,
                    pod_patch=pod_patch,
                    simulate=simulate,
                    transport=transport,
                    interface=interface,
                    all_pairs=all_pairs,
                    gpus=gpus,
                    engine_options=engine_options,
                    command=command,
                    timeout_s=timeout,
                    output=None if prints_record else path,
                    overwrite=force,
                    redact=redact,
                    progress=progress,
                )
        except Interrupted as stopped:
            assessment = stopped.assessment
    if prints_record:
        raise typer.Exit(output.report_beside_record(assessment))
    status = output.report(assessment)
    tell(f"Record: {path}")
    raise typer.Exit(status)
