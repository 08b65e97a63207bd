"""From paths to the summaries of their nodes, on several cores."""

import gc
import io
import os
import pickle
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from math import ceil
from pathlib import Path
from typing import NamedTuple

from gpuproof.analysis.compare.history import histories
from gpuproof.analysis.compare.summary import Keep, NodeSummary, summarise
from gpuproof.analysis.ledger import NotChecked, Weight
from gpuproof.api.analyze import Loading
from gpuproof.errors import GpuproofError, InputError
from gpuproof.fleet.folder import FleetFolder
from gpuproof.hostlist import is_host_name
from gpuproof.readers.files import COLUMNS_UNUSED
from gpuproof.readers.folders import STANDARD_INPUT, Entry
from gpuproof.readers.opening import open_file

# A worker takes about as long to start as this many records take to read.
_NODES_PER_WORKER = 25
# Each worker holds its own copy of the libraries.
_MAX_WORKERS = 8
# The pages and baselines that gpuproof writes beside records.
_NOT_NODES = (".html", ".toml")
_SUFFIXES = re.compile(r"(?<=.)(?:\.[a-z]\w*(?=\.(?:gz|xz|bz2)$))?\.[^.]+$", re.IGNORECASE)


class _Request(NamedTuple):
    """How each node is to be read."""

    loading: Loading
    redact: bool
    keep: Keep | None


def summarise_paths(
    paths: Sequence[Path], loading: Loading, *, redact: bool, keep: Keep | None = None
) -> list[NodeSummary]:
    """Each file, and each file or subfolder of a folder, is one node."""
    with ExitStack() as cleanup:
        named = [_unpacked_fleet(Entry(path), cleanup, is_alone=len(paths) == 1) or Entry(path) for path in paths]
        nodes = list({node.path.absolute(): node for entry in named for node in _nodes_in(entry)}.values())
        if not nodes:
            raise InputError("There is nothing to compare. Name records, or a folder that holds them.")
        outcomes = _read_in_parallel(nodes, _Request(loading, redact, keep))
        if all(isinstance(outcome, str) for outcome in outcomes):
            raise InputError(str(outcomes[0]))
        summaries = [_unreadable(outcome, redact) if isinstance(outcome, str) else outcome for outcome in outcomes]
        (_number if redact else _name)(summaries, nodes)
    return summaries


def _unpacked_fleet(entry: Entry, cleanup: ExitStack, *, is_alone: bool) -> Entry | None:
    """The folder in an archive of several nodes. Among other paths, an archive of loose files is one node's."""
    # To look into a pipe is to use up its start. Path.is_file would raise for a lack of permission.
    if not (os.path.isfile(entry.path) or (is_alone and entry.path == STANDARD_INPUT)):  # noqa: PTH113
        return None
    with ExitStack() as unpacked:
        try:
            with open_file(entry) as file:
                if not file.archive:
                    return None
                from gpuproof.readers.archives import unpack

                folder = unpack(file, unpacked)
        except InputError:
            if is_alone:
                raise
            return None
        holds_only_folders = all(path.is_dir() for path in _visible_in(folder.path))
        if is_alone or holds_only_folders or FleetFolder(folder.path).is_from_fleet():
            cleanup.enter_context(unpacked.pop_all())
            return folder
    return None


def _visible_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _nodes_in(entry: Entry) -> list[Entry]:
    try:
        if not entry.path.is_dir():
            entry.path.lstat()
            return [entry]
        paths = _visible_in(entry.path)
    except OSError as error:
        raise InputError(f"Can't read {entry.name}: {error.strerror}. Check the path.") from error
    folder = FleetFolder(entry.path)
    try:
        # A record that was deleted is still a node.
        enrolled = {folder.file_of(host) for host in folder.roster()}
    except InputError as error:
        raise InputError(str(error).replace(str(entry.path), entry.name)) from error
    if entry.archive:
        enrolled = {path for path in enrolled if path.parent == entry.path}
    return [entry.at(path) for path in sorted(enrolled.union(p for p in paths if p.suffix.lower() not in _NOT_NODES))]


def _read(node: Entry, loading: Loading, redact: bool, keep: Keep | None) -> NodeSummary | str:
    """The node's summary, or why it can't be read."""
    try:
        record = loading.read([node])
    except GpuproofError as error:
        return str(error)
    if record.network and record.network.transport and not record.gpus:
        return (
            f"{node.name} is a test of the network, not of one node. Move it away, and give it to `gpuproof analyze`."
        )
    # The option may be meant for other nodes' files, so whether it had an effect is a question for the whole fleet.
    unused = [omission for omission in record.omissions if omission.text == COLUMNS_UNUSED and loading.columns]
    record.omissions = [omission for omission in record.omissions if omission not in unused]
    summary = summarise(record, redact=redact, keep=keep)
    summary.used_columns = bool(loading.columns) and not unused
    return summary


def _unreadable(message: str, redact: bool) -> NodeSummary:
    return NodeSummary("incomplete", [NotChecked("Its file can't be read." if redact else message, Weight.UNFINISHED)])


def _name(summaries: Sequence[NodeSummary], nodes: Sequence[Entry]) -> None:
    names = [node.path.name if node.path.is_dir() else _SUFFIXES.sub("", node.path.name) for node in nodes]
    name_counts = Counter(names)
    from_fleet = set()
    for summary, name, node in zip(summaries, names, nodes, strict=True):
        summary.name, summary.path = name, node.name if node.archive else str(node.path)
        summary.label = name if name_counts[name] == 1 else summary.path
        if FleetFolder(node.path.parent).is_from_fleet():
            from_fleet.add(summary.path)
    for records in histories(summaries):
        has_many_names = len({record.name for record in records}) > 1
        for record in records:
            record.host = record.name if record.path in from_fleet else _host_of(record, has_many_names)


def _host_of(node: NodeSummary, has_many_names: bool) -> str:
    """A node is checked again by its name, unless that only tells one machine's runs apart."""
    if not is_host_name(node.host):
        return node.label
    names_a_run = has_many_names or node.name.startswith("gpuproof-") or not is_host_name(node.name)
    return node.host if names_a_run else node.name


def _number(summaries: Sequence[NodeSummary], paths: Sequence[Entry]) -> None:
    for number, summary in enumerate(summaries, start=1):
        summary.name = summary.label = summary.path = summary.host = f"node-{number:0{len(str(len(paths)))}}"


def _read_in_parallel(paths: Sequence[Entry], request: _Request) -> list[NodeSummary | str]:
    """Workers are fresh interpreters.

    multiprocessing would either run the caller's script again, or fork a notebook with its threads.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MAX_WORKERS, len(paths) // _NODES_PER_WORKER)
    if workers < 2:
        return [_read(path, *request) for path in paths]
    size = ceil(len(paths) / workers)
    shares = [paths[start : start + size] for start in range(0, len(paths), size)]
    with ThreadPoolExecutor(workers) as pool:
        results = pool.map(_read_in_worker, shares, repeat(request))
        return [outcome for result in results for outcome in result]


def _read_in_worker(paths: Sequence[Entry], request: _Request) -> list[NodeSummary | str]:
    worker = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        input=pickle.dumps((paths, request)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if worker.returncode:
        raise RuntimeError(f"A worker ended with status {worker.returncode}:\n{worker.stderr.decode(errors='replace')}")
    replies = io.BytesIO(worker.stdout)
    return [pickle.load(replies) for _ in paths]


def serve() -> None:
    """A worker's whole life."""
    # A record is some 10,000 objects, which the collector would otherwise walk many times as they are made.
    gc.set_threshold(100_000)
    paths, request = pickle.load(sys.stdin.buffer)
    for path in paths:
        # Summaries that were kept would scatter each later record among them, which costs a sixth of the time.
        pickle.dump(_read(path, *request), sys.stdout.buffer)
