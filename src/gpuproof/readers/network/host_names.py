"""These tools don't print their host's name, so it is taken from a prompt, a heading or the file's name."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from gpuproof.hostlist import machine_name
from gpuproof.readers.job_hosts import HOST_LIKE
from gpuproof.readers.reader import Document

# A command that goes through ssh or srun doesn't run on the prompt's host.
_PROMPT = re.compile(
    r"[\w.-]@([\w.-]{1,64})[: ][^$#]{0,200}[$#] +(?:sudo +)?(?:(?:numactl|taskset) .{0,80} )?(?:\S{0,200}/)?ib[sv_]"
)
_SSH = re.compile(r"[$#] +ssh +(?:[\w.-]{1,40}@)?(\w[\w.-]{0,63}) +['\"]?(?:sudo +)?ib[sv_]")
_HEADING = re.compile(rf"\W{{0,40}}(?:(?:host|node):? +)?({HOST_LIKE.pattern})\W{{0,40}}")
_SUFFIXES = re.compile(r"(?:\.(?:txt|log|out|gz|xz|bz2))+$")
# What else people put in the names of these files.
_NO_HOST = re.compile(
    r"(?<![a-z0-9])(?:(?:ibstat(?:us)?|(?:ibv_?)?devinfo|ib|v|verbose|ports?|before|after|old|new|run|try|day|file|input"
    r"|output|out|log|copy|reboot|mlx\d_)\d*|\d{4}-?\d\d-?\d\d(?:[t_-][\d:-]+)?)(?![a-z0-9])"
)


def host_above(document: Document, line_index: int) -> str | None:
    """The host that the nearest line above names, as a prompt or a heading does."""
    for line in reversed(document.lines[max(0, line_index - 3) : line_index]):
        if found := _PROMPT.search(line[:1000]) or _SSH.search(line[:1000]) or _HEADING.fullmatch(line.lower()):
            return machine_name(found[1])
        if line.strip(" \t-="):
            break
    return None


def hosts_in_name(file: str) -> list[str]:
    """Both of `node1_node2.txt`, or of `node1_node2/client.txt`."""
    path = _path(file)
    return HOST_LIKE.findall(path.name) or HOST_LIKE.findall(path.parent.name)


def hosts_of_files(files: Sequence[str]) -> list[str | None]:
    """What sets each file's path apart, as in `gpu07.txt`, `ibstat-gpu07.txt` and `gpu07/ibstat.txt`."""
    paths = [_path(file).parts for file in files]
    shared = set.intersection(*map(set, paths)) if paths else set()
    hosts = []
    for parts in paths:
        names = [_NO_HOST.sub("", part).strip("-_. ()") for part in parts if part not in shared]
        hosts.append(next((name for name in reversed(names) if re.search("[a-z]|[0-9][.][0-9]", name)), None))
    # Two words without a number, as in `rdma.txt` and `network.txt`, are likelier two files of one host.
    is_fleet = len(set(hosts) - {None}) > 2
    return [machine_name(host) if host and (is_fleet or re.search(r"\d", host)) else None for host in hosts]


def _path(file: str) -> PurePath:
    """Without the line at which one of several runs starts."""
    return PurePath(_SUFFIXES.sub("", re.sub(r":\d+$", "", file.lower())))
