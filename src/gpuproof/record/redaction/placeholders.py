"""What stands for each name that a record is known to hold."""

import os
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import count
from pathlib import PureWindowsPath

from gpuproof.hostlist import machine_name
from gpuproof.record.record import Record
from gpuproof.record.redaction.texts import map_text, texts_in

PREFIX = "redacted-"
PLACEHOLDER = (
    rf"{PREFIX}(?:(?:host|gpu|serial)-[0-9a-f]{{12}}|(?:host|node|port)-\d+|file-\d+(?:\.[a-z]+)?"
    r"|user|command|path|login|address|quote|name)"
)
COMMAND, PATH = f"{PREFIX}command", f"{PREFIX}path"
NODE_FIELDS = frozenset({"src_node", "dst_node", "all_reduce_nodes"})
PORT_FIELDS = frozenset({"name", "device", "port", "src_port", "dst_port"})
FILE_SUFFIXES = ("csv", "gz", "html", "json", "log", "out", "toml", "txt", "xml")
# udev may name an interface or an RDMA device after its MAC address or its GUID.
_PORT_NAMED_BY_ADDRESS = re.compile(r"(?:en|wl|ib|roce)x[0-9a-f]{12}")
_HOME_OWNER = re.compile(r"[/\\](?:home|Users)[/\\]([\w.-]+)")


def is_placeholder(text: str) -> bool:
    return re.fullmatch(PLACEHOLDER, text) is not None


def own_user_names() -> set[str]:
    return {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "USERNAME")} - {"root", ""}


def placeholders_of(record: Record) -> dict[str, str]:
    texts = texts_in(record)
    owners = _HOME_OWNER.findall("\n".join(text for _, text in texts))
    users = {*owners, *own_user_names()}
    commands = [record.command, *(process.name for gpu in record.gpus for process in gpu.processes)]
    names: dict[str | None, str] = dict.fromkeys(users, f"{PREFIX}user") | dict.fromkeys(commands, COMMAND)
    for number, file in enumerate((text for field, text in texts if field == "file"), start=1):
        suffix = PureWindowsPath(file).suffix.lower()
        names[file] = f"{PREFIX}file-{number}{suffix if suffix[1:] in FILE_SUFFIXES else ''}"
    names |= {text: PATH for field, text in texts if field == "folder"}
    for place, machine in enumerate((record, *record.other_hosts)):
        names |= _placeholders_of_machine(machine, place)
    if record.network:
        in_flows = [text for field, text in texts if field in NODE_FIELDS]
        names |= _placeholders_of_nodes([*(node.name for node in record.network.nodes), *in_flows], names)
    names |= {text: f"{PREFIX}host-{_digest(text)}" for field, text in texts if field == "identity"}
    ports = dict.fromkeys(text for field, text in texts if field in PORT_FIELDS and _PORT_NAMED_BY_ADDRESS.match(text))
    names |= {port: f"{PREFIX}port-{number}" for number, port in enumerate(ports, start=1)}
    # A host that only a log names has nothing of its own to derive a placeholder from.
    for number, host in enumerate((text for field, text in texts if field == "host"), start=1):
        short = _without_domain(host)
        names[host] = names.get(host) or names.get(short) or f"{PREFIX}host-{number}"
        names.setdefault(short, names[host])
    return {name: placeholder for name, placeholder in names.items() if name and not is_placeholder(name)}


def _without_domain(host: str) -> str:
    return host if host.replace(".", "").isdecimal() else host.split(".")[0]


def _placeholders_of_nodes(nodes: Sequence[str], known: Mapping[str | None, str]) -> dict[str | None, str]:
    """Numbers, which fold into short host lists. A node whose own files are in the record keeps its host's."""
    taken = set(filter(is_placeholder, nodes))
    numbered = (f"{PREFIX}node-{number}" for number in count(1))
    names: dict[str | None, str] = {}
    for node in dict.fromkeys(nodes):
        placeholder = known.get(node, "")
        # Two nodes may differ only in their domains, and must stay two.
        if not placeholder.startswith(f"{PREFIX}host-") or placeholder in taken:
            placeholder = next(each for each in numbered if each not in taken)
        names[node] = placeholder
        taken.add(placeholder)
    for node in nodes:
        host = node.rpartition("@")[2]
        for other_spelling in {host, _without_domain(host)} - known.keys():
            names.setdefault(other_spelling, names[node])
    return names


def _placeholders_of_machine(record: Record, place: int) -> dict[str | None, str]:
    names: dict[str | None, str] = {}
    if not (record.host.name or record.gpus):
        return names
    node = _node_key(record)
    if place and not any(gpu.uuid for gpu in record.gpus):
        # Two hosts of a job may have logged the same, and must stay two.
        node += str(place)
    if host := record.host.name:
        names[host] = names[host.split(".")[0]] = names[machine_name(host)] = f"{PREFIX}host-{_digest(node)}"
    for gpu in record.gpus:
        names[gpu.serial] = f"{PREFIX}serial-{_digest('serial', gpu.uuid or f'{node} {gpu.index}')}"
        if gpu.uuid:
            names[gpu.uuid] = uuid_placeholder(gpu.uuid)
    return names


def _node_key(record: Record) -> str:
    """What tells this node from others: its GPUs' UUIDs or, failing those, its figures."""
    uuids = sorted(gpu.uuid for gpu in record.gpus if gpu.uuid)
    return " ".join(uuids) or map_text(record, lambda _field, _text: "").model_dump_json()


def uuid_placeholder(uuid: str) -> str:
    return f"{PREFIX}gpu-{_digest(uuid.lower().removeprefix('gpu-'))}"


def _digest(*parts: str) -> str:
    return sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:12]
