"""A run of one of the `_perf` programs."""

import re
from typing import NamedTuple

from gpuproof.readers.reader import GIVE_ALL
from gpuproof.readers.tools.nccl.flows import add_flow
from gpuproof.readers.tools.nccl.operation import inferred_operation, named_operation, possible_ranks
from gpuproof.readers.tools.nccl.rows import HEADER, Row, read_rows, tidy
from gpuproof.readers.tools.run import Line, ToolRun
from gpuproof.readers.tools.transcript import Tool
from gpuproof.record.base import MAX_GPUS
from gpuproof.record.workloads import Collective, CollectiveSize

_OPTIONS = re.compile(
    r"\W{0,9}nthread (\d{1,4}) ngpus (\d{1,4}) minbytes \d{1,20} maxbytes (\d{1,20}) step: (\d{1,20})\((\w)", re.I
)
_NO_VALIDATION = re.compile(r"\W{0,9}nthread .{0,300}validation: 0\b", re.I)
_LOGGED_VARIABLE = re.compile(r"(NCCL_\w{1,40}) set by environment to (\S{1,200}?)\.?(?:\s|$)")
# Those that change the way that the bytes take.
_PATH_VARIABLES = (
    *("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"),
    *("NCCL_IB_DISABLE", "NCCL_NET", "NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"),
)
_RANK = re.compile(
    r"\W{0,9}rank +(\d{1,9})(?: +group +(\d{1,9}))?(?: +pid +\d{1,9})? +on +(\S{1,255}) +device +(\d{1,6})"
    r" +\[([\w:.]{1,20})\] *(.{0,200})",
    re.I,
)
_OUT_OF_BOUNDS = re.compile(r"out of bounds values *: *([1-9]\d{0,17})", re.I)
_FOOTER = re.compile(r"\W{0,9}(?:out of bounds values|avg bus bandwidth)", re.I)
_REDUCED = re.compile(r"\W{0,9}reducing maxbytes to (\d{1,20})", re.I)
_BANNER = re.compile(
    rf"\W{{0,9}}(?:(nccl-tests version)|(collective test starting)|(nthread \d)|({HEADER.pattern}))",
    re.I,
)
_VERSION = re.compile(r"([nr]ccl) version[ :]{1,3}(\d[\d.]{1,20})", re.I)


class _Rank(NamedTuple):
    rank: int
    group: str | None
    host: str
    device: int
    bus_id: str
    model: str
    line: Line


def _read(run: ToolRun) -> None:
    rows = list(read_rows(run))
    was_validated = not run.first(_NO_VALIDATION)
    collective = Collective(
        sizes=[_size(row, was_validated=was_validated) for row in rows],
        settings=_settings(run),
        origin=(rows[0].line if rows else run.lines[0]).origin,
    )
    above = " ".join(line.text for line in run.lines if not rows or line.place < rows[0].line.place)
    largest = max(rows, key=lambda row: row.timings[0].algorithm_gb_s, default=None)
    collective.operation = named_operation(above) or named_operation(run.command)
    if largest:
        collective.operation = collective.operation or inferred_operation(largest)
    group = _place(run, collective, possible_ranks(collective.operation, largest) if largest else None)
    if rows:
        run.record.collectives.append(collective)
    if version := run.first(_VERSION):
        run.record.host.libraries[version[1].lower()] = version[2]
    for line, count in run.searches(_OUT_OF_BOUNDS):
        line.claim()
        if not any(size.wrong_values for size in collective.sizes):
            detail = f"{run.tool} found values out of bounds in {count[1]} of its checks."
            run.add_incident(line, "data-corruption", detail, collective.gpus)
    _note_early_end(run, rows)
    options = run.first(_OPTIONS)
    is_whole = bool(rows) and not (options and _lacks_sizes(run, options, rows[-1].size_bytes))
    add_flow(run, collective, [(rank.host, rank.model) for rank in group], is_whole=is_whole)


def _settings(run: ToolRun) -> dict[str, str]:
    """NCCL's own log outranks the command: it shows what reached the ranks."""
    logged = [_LOGGED_VARIABLE.search(text) for text in (*run.log, *(line.text for line in run.lines))]
    variables = run.variables | {match[1]: match[2] for match in logged if match}
    return {name: variables[name] for name in _PATH_VARIABLES if variables.get(name)}


def _size(row: Row, *, was_validated: bool) -> CollectiveSize:
    counts = [timing.wrong_values for timing in row.timings if timing.wrong_values is not None]
    return CollectiveSize(
        size_bytes=row.size_bytes,
        bus_gb_s=max(timing.bus_gb_s for timing in row.timings),
        slower_bus_gb_s=min(timing.bus_gb_s for timing in row.timings) if len(row.timings) > 1 else None,
        wrong_values=sum(counts) if any(counts) or (counts and was_validated) else None,
    )


def _place(run: ToolRun, collective: Collective, possible: list[int] | None) -> list[_Rank]:
    """Fill in the ranks, the hosts and the GPUs, and give the ranks. Of several hosts, the record has the first."""
    listed = [
        _Rank(int(match[1]), match[2], match[3], int(match[4]), match[5], match[6], line)
        for line, match in run.matches(_RANK)
    ]
    group = [rank for rank in listed if rank.group == listed[0].group]
    hosts = {rank.host for rank in group}
    options = run.first(_OPTIONS)
    per_process = int(options[1]) * int(options[2]) if options else None
    # A program built without MPI is rank 0 in each process that mpirun starts.
    ranks = len({rank.rank for rank in group})
    # Several groups share one numbering.
    least = max(rank.rank for rank in listed) + 1 if listed and group == listed else ranks
    if listed and ranks == least and (not possible or ranks >= possible[0]):
        collective.ranks, collective.hosts = ranks, min(len(hosts), ranks)
    else:
        # The list of ranks is missing, or shortened.
        possible = [count for count in possible or () if count >= least]
        if ranks < least or len(possible) == 1:
            collective.ranks = min(possible, default=least)
        is_one_process = per_process is not None and collective.ranks == per_process
        collective.hosts = len(hosts) if len(hosts) > 1 else 1 if is_one_process else None
    local = [rank for rank in listed if rank.host == listed[0].host]
    is_one_host = len(local) == len(listed) and collective.hosts == 1
    # Under Slurm's binding, or in a container each, every rank calls its GPU device 0.
    is_bound = len({rank.device for rank in local}) < len({(rank.device, rank.bus_id) for rank in local})
    for place, rank in enumerate(local):
        index = place if is_bound else rank.device
        run.name_gpu(rank.line, index, rank.model, _bus_id(rank.bus_id) if is_one_host else None)
        if rank in group and index not in collective.gpus:
            collective.gpus.append(index)
    if local and is_one_host:
        run.record.host.name = local[0].host
    if not local and collective.hosts == 1:
        collective.gpus = list(range(min(collective.ranks or 0, MAX_GPUS + 1)))
    return group if collective.hosts != 1 else []


def _bus_id(printed: str) -> str:
    """`0x1b` is a bus alone. Its domain is left out, as lspci does."""
    if printed.lower().startswith("0x"):
        return f"{printed[2:]}:00.0"
    return printed if "." in printed else f"{printed}.0"


def _note_early_end(run: ToolRun, rows: list[Row]) -> None:
    options, footer = run.first(_OPTIONS), run.first(_FOOTER)
    if not rows and footer:
        run.gap(run.last_line, f"{run.tool} without its table: an average over all sizes can't be judged. {GIVE_ALL}")
    elif not rows:
        run.stops_early(run.last_line, "before its first result")
    if not rows:
        return
    last = rows[-1]
    lacks_sizes = options is not None and _lacks_sizes(run, options, last.size_bytes)
    if lacks_sizes and run.is_elided_after(last.line):
        run.cut_short(last.line, "before its largest size")
    elif lacks_sizes and not footer:
        run.stops_early(last.line, "before its largest size")
    elif not footer and (options or run.first(HEADER)):
        run.lacks_ending(last.line, "its line `Out of bounds values`")


def _lacks_sizes(run: ToolRun, options: re.Match[str], last_bytes: int) -> bool:
    reduced, step = run.first(_REDUCED), int(options[4])
    next_bytes = last_bytes * step if options[5].lower() == "f" else last_bytes + step
    return next_bytes <= int(reduced[1] if reduced else options[3])


READER = Tool(
    "nccl-tests",
    _BANNER,
    _read,
    failures=(
        "test nccl failure",
        "test cuda failure",
        "test hip failure",
        ": test failure ",
        ": test timeout ",
        "\nerror: ",
    ),
    tidy=tidy,
    prints=r"\W*(?:\d+\s|[nr]ccl-tests|collective test|nthread|using devices|rank +\d|out-of-place|b\) |out of bounds"
    r"|avg bus|reducing max|errors with asterisks)",
    sign=re.compile(
        r"nthread \d+ ngpus|algbw\W{1,40}busbw|avg bus bandwidth *:|collective test starting|test nccl failure"
        r"|(?m:^)(?:\[\d+\])? *\d+ +\d+ +(?:float|half|bfloat16) .{1,60}\d[.,]\d\d +\d+[.,]\d\d "
    ),
).reader()
