"""Check many nodes at once, and compare them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import fspath
from pathlib import Path

from gpuproof.analysis.assessment import judge
from gpuproof.analysis.ledger import Verdict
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
    path_of,
    require_callable,
    texts_of,
    whole_number_of,
    words_of,
)
from gpuproof.api.check import choose_steps
from gpuproof.api.compare import Comparison, compare
from gpuproof.api.engine_arguments import command_of, pod_options_of
from gpuproof.errors import InputError
from gpuproof.fleet.collect import Plan, collect
from gpuproof.fleet.engines import choose_engine
from gpuproof.fleet.folder import FleetFolder
from gpuproof.record.record import Record

# Each takes a process and a file descriptor, and macOS allows 256 of those by default.
DEFAULT_PARALLEL = 200
# Twice a full check at its longest, with time for paths that hang.
DEFAULT_TIMEOUT_S = 900.0


@dataclass(frozen=True)
class FleetProgress:
    """A node has answered or, with no host, the run is about to start."""

    done: int
    total: int
    host: str | None = None
    verdict: Verdict | None = None


def check_fleet(
    hosts: Names,
    folder: StrPath,
    *,
    slurm: bool = False,
    kubernetes: bool = False,
    image: str | None = None,
    namespace: str | None = None,
    pod_patch: StrPath | None = None,
    engine_options: str | Sequence[str] = "",
    command: str | Sequence[str] = "gpuproof",
    quick: bool = False,
    only: Names | None = None,
    soak_s: Seconds | None = None,
    gpus: GpuChoice | None = None,
    disk: StrPath | None = None,
    simulate: StrPath | None = None,
    expect: StrPath | None = None,
    ordered: str | None = None,
    parallel: int = DEFAULT_PARALLEL,
    timeout_s: Seconds | None = None,
    resume: bool = False,
    overwrite: bool = False,
    redact: bool = False,
    progress: Callable[[FleetProgress], None] | None = None,
) -> Comparison:
    """Run `check` on a host list through ssh, Slurm or Kubernetes, keep the records in `folder`, and compare them all.

    With `kubernetes`, `hosts` may be a label selector, and each node gets a pod of `image`, patched by `pod_patch`.
    `engine_options` go to ssh, srun or kubectl; as text, they and `command` are split as a shell would split them.
    `{host}` in `command`, `disk` or `simulate` stands for each host's name. No disk is timed unless `disk` names one.
    `resume` checks only the nodes that are still incomplete, and `overwrite` checks all of them again; a
    failing record gives way only to a retest that reaches a verdict. With `redact`, the folder still keeps real names.
    """
    nodes = ",".join(texts_of("hosts", hosts))
    soak_s = optional_seconds_of("soak_s", soak_s)
    require_callable("progress", progress)
    if whole_number_of("parallel", parallel) < 1:
        raise InputError("--parallel is the number of nodes checked at once. Give 1 or more.")
    command = command_of(command)
    check_options = _check_options(quick, names_of("only", only), soak_s, gpus_of(gpus), disk, simulate)
    pods = pod_options_of(kubernetes, image, namespace, pod_patch, needs_gpus=simulate is None, takes_rdma=False)
    expectations, orders = expectations_in(expect) or [], orders_in(ordered)
    timeout_s = optional_seconds_of("timeout_s", timeout_s) or DEFAULT_TIMEOUT_S + (soak_s or 0)
    store = FleetFolder(path_of("folder", folder))
    # Last, since it looks for programs and may ask a cluster.
    engine, names = choose_engine(nodes, slurm=slurm, pods=pods, options=words_of("--engine-options", engine_options))
    plan = Plan(
        engine=engine,
        command=command,
        options=check_options,
        simulated=simulate is not None,
        expectations=expectations,
        orders=orders,
        parallel=parallel,
        timeout_s=timeout_s,
    )
    # The nodes aren't given these, but a run that is resumed without them would judge its nodes unequally.
    terms = [*plan.options, *([] if expect is None else [f"--expect={Path(expect).name}"])]
    terms += [f"--ordered={order}" for order in plan.orders]
    with store.held():
        if not (resume or overwrite or store.is_empty()):
            raise InputError(
                f"{store.path} is not empty. Pass --resume to finish its run or --force to check these nodes again, "
                "or name another folder."
            )
        waiting = _unfinished(names, terms, store) if resume else names
        store.enrol(waiting, terms, simulated=plan.simulated, afresh=not resume, verdict_of=_verdict_of)
        done = len(names) - len(waiting)
        report = progress or (lambda _: None)

        def announce(host: str, record: Record) -> None:
            nonlocal done
            done += 1
            report(FleetProgress(done, len(names), host, _verdict_of(record)))

        report(FleetProgress(done, len(names)))
        collect(waiting, plan, store, announce, _verdict_of)
        return compare(folder, expect=expect, redact=redact)


def _verdict_of(record: Record) -> Verdict:
    return judge(record).verdict


def _check_options(
    quick: bool,
    only: Sequence[str] | None,
    soak_s: float | None,
    gpus: Sequence[int] | None,
    disk: StrPath | None,
    simulate: StrPath | None,
) -> list[str]:
    choose_steps(quick=quick, only=only, soak_s=soak_s, disk=optional_path_of("disk", disk))
    if simulate is not None:
        path_of("simulate", simulate)
    values = {
        "--only": None if only is None else ",".join(only),
        "--soak": None if soak_s is None else f"{soak_s:.3f}s",
        "--gpus": None if gpus is None else ",".join(map(str, gpus)),
        "--disk": None if disk is None else fspath(disk),
        "--simulate": None if simulate is None else fspath(simulate),
    }
    options = ["--quick"] if quick else []
    return options + [f"{option}={value}" for option, value in values.items() if value is not None]


def _unfinished(hosts: list[str], options: list[str], folder: FleetFolder) -> list[str]:
    if not folder.is_from_fleet() and not folder.is_empty():
        raise InputError(f"{folder.path} holds no run of fleet to resume. Name the folder of that run with -o.")
    roster = folder.roster()
    for host in hosts:
        if host not in roster and folder.file_of(host).exists():
            raise InputError(f"{folder.file_of(host)} is not from this run of fleet. Move it, or leave out its host.")
        if roster.get(host, options) != options:
            raise InputError(
                f"{host!r} was checked with {' '.join(roster[host]) or 'no options'}, and results of other options "
                "can't be mixed in. Resume with the same ones, or name another folder."
            )
    # A node that failed is finished: checking it again could replace the evidence of a fault that comes and goes.
    records = ((host, folder.record_of(host)) for host in hosts)
    return [host for host, record in records if record is None or _verdict_of(record) == "incomplete"]
