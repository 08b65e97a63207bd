"""The files that were saved after a job on several hosts: which host each is of."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from gpuproof.hostlist import machine_name
from gpuproof.readers.jobs import JOB_LOG
from gpuproof.readers.merge import FileRecord
from gpuproof.record.events import Logged
from gpuproof.record.record import Record

# `gpu3` is a GPU and `dmesg2` a second try, so only what people call hosts counts.
HOST_LIKE = re.compile(r"(?<![a-z0-9])(?:(?:node|host|worker|server|compute|[dh]gx|cn|ip)(?:[-_]?\d+)+|gpu-?\d{3,})")


def tell_of_a_job(parts: Sequence[FileRecord]) -> bool:
    """Of one that was in trouble. NCCL also logs the start of each benchmark in a fleet's folder."""
    logs = [part.record for part in parts if is_job_log(part)]
    return any(log.events or any(report.kind != "joined" for report in log.rank_reports) for log in logs)


def is_job_log(part: FileRecord) -> bool:
    return any(source.format == JOB_LOG for source in part.record.sources)


def split_by_host(parts: Sequence[FileRecord]) -> tuple[list[FileRecord], dict[str, list[FileRecord]]]:
    """The job's own parts, and each host's by its name. With no job's log, or only one host, all are the job's."""
    if not tell_of_a_job(parts):
        return list(parts), {}
    of_machines = [part for part in parts if not is_job_log(part)]
    known_hosts = {host for part in parts for host in _hosts_named_in(part.record)}
    by_folder: dict[PurePath, list[FileRecord]] = defaultdict(list)
    for part in of_machines:
        by_folder[PurePath(part.file).parent].append(part)

    of_job = [part for part in parts if is_job_log(part)]
    by_host: dict[str, list[FileRecord]] = defaultdict(list)
    for folder, neighbours in by_folder.items():
        hosts = [_own_host(part, known_hosts) for part in neighbours]
        folders_host = _host_of_folder(folder, hosts, list(by_folder))
        if not any(hosts) and (folder.name.lower() in known_hosts or HOST_LIKE.fullmatch(folder.name.lower())):
            folders_host = folders_host or folder.name.lower()
        for part, own_host in zip(neighbours, hosts, strict=True):
            host = own_host or folders_host
            (by_host[host] if host else of_job).append(part)
    if len(by_host) < 2:
        return list(parts), {}
    return of_job, dict(by_host)


def on_host(record: Record, host: str) -> Record:
    """Give the host's name to whatever lacks one, so that the story can say where each thing happened."""
    record.host.name = record.host.name or host
    for logged in _logged_in(record):
        logged.host = logged.host or host
    return record


def _logged_in(record: Record) -> list[Logged]:
    return [*record.xids, *record.events, *record.rank_reports]


def _hosts_named_in(record: Record) -> set[str]:
    names = {machine_name(name) for name in (record.host.name, *(each.host for each in _logged_in(record)))}
    return {name for name in names if name}


def _own_host(part: FileRecord, known_hosts: set[str]) -> str | None:
    """The host that the file's content names or, failing that, its name, as in `dmesg-node7.txt`."""
    hosts = _hosts_named_in(part.record)
    if not hosts:
        name = PurePath(part.file).name.lower()
        hosts = {host for host in known_hosts if re.search(rf"(?<![a-z0-9]){re.escape(host)}(?![a-z0-9])", name)}
        hosts = hosts or set(HOST_LIKE.findall(name))
    return hosts.pop() if len(hosts) == 1 else None


def _host_of_folder(folder: PurePath, hosts: Sequence[str | None], folders: Sequence[PurePath]) -> str | None:
    """For its files that name no host. A folder that holds the others is the job's, and no host's."""
    if len(folders) == 1 or all(other.is_relative_to(folder) for other in folders):
        return None
    named = {host for host in hosts if host}
    if named:
        return named.pop() if len(named) == 1 else None
    # In node7/var/log, the host is the first name that the other folders don't share.
    for depth, name in enumerate(folder.parts, start=1):
        if any(other.parts[:depth] != folder.parts[:depth] for other in folders if not folder.is_relative_to(other)):
            return name
    return None
