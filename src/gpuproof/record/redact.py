"""Replace whatever identifies a machine or its users."""

import os
import platform
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import PureWindowsPath
from typing import Any, TypeVar, get_args

from gpuproof.hostlist import machine_name
from gpuproof.record.base import Model
from gpuproof.record.record import Record

_PREFIX = "redacted-"
_PLACEHOLDER = (
    rf"{_PREFIX}(?:(?:host|gpu|serial)-[0-9a-f]{{12}}|(?:host|node|port)-\d+|file-\d+(?:\.[a-z]+)?"
    r"|user|command|path|login|address|quote|name)"
)
_COMMAND, _PATH = f"{_PREFIX}command", f"{_PREFIX}path"
# Rules read these fields, and a host called `A100` must not change what they say.
_VOCABULARY_FIELDS = frozenset(
    {
        *("id", "model", "operation", "data_type", "step", "format", "kind", "port", "bus_id", "cpu_affinity"),
        "bridge_bus_ids",
        *("gpu_model", "nccl_network", "link_layer", "state", "program"),
    }
)
_NODE_FIELDS = frozenset({"src_node", "dst_node", "all_reduce_nodes"})
_PORT_FIELDS = frozenset({"name", "device", "port", "src_port", "dst_port"})
_NAME_FIELDS = _NODE_FIELDS | _PORT_FIELDS | {"host", "identity", "uuid", "serial", "file", "command", "folder"}
# A transport's words on a failure may name any machine of the site, and not only those of the test.
_FAILURE_FIELDS = frozenset({"problem", "detail", "failure"})
_MESSAGE_FIELDS = frozenset({"text", "reason", "message", "evidence"})
_SHORT_NAME_CHARACTERS = 5
_FILE_SUFFIXES = ("csv", "gz", "html", "json", "log", "out", "toml", "txt", "xml")

_UUID = re.compile(
    r"(?i)(?<!redacted-)\b(?:(?:GPU|MIG)-[0-9a-f]{6}[0-9a-f-]*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_WORD = re.compile(r"[^\W_]+")
# udev may name an interface or an RDMA device after its MAC address or its GUID.
_PORT_NAMED_BY_ADDRESS = re.compile(r"(?:en|wl|ib|roce)x[0-9a-f]{12}")
_HOME_OWNER = re.compile(r"[/\\](?:home|Users)[/\\]([\w.-]+)")
_ABSOLUTE_PATH = r"""(?x)
    (?<![\w/.])
    (?!/(?:dev/nvidia|proc/|sys/|etc/|usr/lib|usr/local/cuda))  # any other folder may be named after a person
    (?:~|\b[A-Z]:)?
    (?:[/\\][\w.@+-]+(?:\ [\w.@+-]+){0,3})+  # folders, with up to three spaces each
    [/\\][\w.@+-]+
"""
# The files that gpuproof names itself are called after the time.
_RELATIVE_PATH = rf"(?<![\w./\\-])(?!{_PREFIX}file-|gpuproof-\w+-\d)[\w./\\-]+\.(?:{'|'.join(_FILE_SUFFIXES)})\b"

_GROUP = "[0-9a-f]{1,4}"
_IPV6 = rf"{_GROUP}(?::{_GROUP}){{7}}|{_GROUP}(?::{_GROUP}){{0,5}}::{_GROUP}(?::{_GROUP}){{0,5}}"
_BEFORE_A_HOST = "host|hostname|node|peer|server|to|from|via|on|with"
_NUMBERED_NAME = rf"(?!{_PREFIX}|mlx\d)[a-z][\w-]*\d[\w-]*(?:\.[\w-]+)*"
# A program's error may name any host, user or data set, so only these words of it are kept.
_HARMLESS_WORDS = re.compile(
    r"\b\w*(?:Error|Exception)\b|\b(?:CUDA|HIP) (?:out of memory|error: [a-z -]+(?=$|[.\n]))"
    r"|\bSIG[A-Z]{3,4}\b|\b(?:exit code|signal) \d+|\bwith (?:error|status)[ =](?:\w+\(\d+\)|\d+)"
)
# The rules tell a failure of the network from others by these words, which may stand inside a quotation.
_WORDS_OF_A_NETWORK_FAILURE = re.compile(
    r"(?i)network error|remote process|completion with error|failed status|did not get"
)

_Patterns = Sequence[tuple[re.Pattern[str], str]]
_ANYWHERE: _Patterns = (
    (re.compile(_ABSOLUTE_PATH), _PATH),
    # In a shell's prompt, a folder and a command follow.
    (re.compile(r"(?<![\w.-])[\w.-]+@[\w.-]*\w(?::~.*)?"), f"{_PREFIX}login"),
    # The kernel names the process in an Xid message.
    (re.compile(r"\bname=[^,\n]+"), f"name={_COMMAND}"),
    # NCCL starts its lines with the host's name, and prints them into the middle of other programs' lines.
    (re.compile(r"(?<![\w.-])[\w.-]+:\d+:\d+ \[\d+\] .*"), f"{_PREFIX}quote"),
)
_IN_MESSAGES: _Patterns = (
    # Another program's own words may name any host, and not only this record's.
    (re.compile(r"""(?s)".*"|(?<!\w)'.*'(?!\w)"""), f"{_PREFIX}quote"),
    (re.compile(r"(Can't (?:read|write|run) ).+?(?=: )"), rf"\1{_PATH}"),
    # Elsewhere four numbers are a library's version.
    (re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)"), f"{_PREFIX}address"),
    # MAC addresses and GIDs byte by byte, and GUIDs as sysfs gives them.
    (re.compile(r"(?i)\b(?:[0-9a-f]{2,3}:){5,}[0-9a-f]{2,3}(?![\w:])"), f"{_PREFIX}address"),
    (re.compile(r"(?i)(?<!\w)(?<![0-9a-f]:)(?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?!:?\w)"), f"{_PREFIX}address"),
    (re.compile(r"(?i)(guid\W{1,4})(?:0x)?[0-9a-f]{12,16}\b"), rf"\1{_PREFIX}address"),
    # IPv6, and InfiniBand's GIDs. A time of day and a bus address have fewer groups.
    (re.compile(rf"(?i)(?<![\w:])(?:{_IPV6})(?![\w:])"), f"{_PREFIX}address"),
    # NCCL's peers, and the kernel's victims.
    (re.compile(r"[\w.%-]+(?=<\d+>)"), f"{_PREFIX}address"),
    (re.compile(r"(?i)(\bprocess \d+ \()[^)]*"), rf"\1{_COMMAND}"),
    (re.compile(r"(?i)(\b(?:in|for) process )\S+(?= pid)"), rf"\1{_COMMAND}"),
    (re.compile(r"(?i)(stuck for \d+s! \[)[^\]]*"), rf"\1{_COMMAND}"),
    (re.compile(r"(?i)(\buid[:=])\d+"), rf"\1{_PREFIX}user"),
    (re.compile(r"(output of several (?:hosts|services) \()[^)]*"), rf"\1{_PREFIX}name"),
    *_ANYWHERE,
    (re.compile(_RELATIVE_PATH), _PATH),
)
_IN_FAILURES: _Patterns = (
    *_IN_MESSAGES,
    (re.compile(r"(?i)\b(?:0x)?[0-9a-f]{16}\b"), f"{_PREFIX}address"),
    (re.compile(rf"(?i)(?<![\w:])(?:(?:{_GROUP}:){{1,7}}:|::){_GROUP}(?::{_GROUP})*(?!\w)"), f"{_PREFIX}address"),
    # A name with its domain, and then the domain of a name that has been replaced.
    (re.compile(r"(?<![\w./-])[\w-]+(?:\.[\w-]+)+\.[a-z]{2,}(?![\w-]|\.\w)"), f"{_PREFIX}name"),
    (re.compile(rf"({_PREFIX}(?:host|node)-\w+)(?:\.[\w-]+)+"), r"\1"),
    (re.compile(rf"(?i)(\b(?:{_BEFORE_A_HOST})[ :=]+){_NUMBERED_NAME}"), rf"\1{_PREFIX}name"),
)

_Value = TypeVar("_Value")


def is_placeholder(text: str) -> bool:
    return re.fullmatch(_PLACEHOLDER, text) is not None


def redacted(record: Record) -> Record:
    """A copy with placeholders for host names, UUIDs, serials, user names, file names and command lines.

    A GPU or a host gets the same placeholder in every record, so redacted records can still be compared. Placeholders
    derive from UUIDs, never from names or serials, which are few enough to guess. A network's nodes are numbered.
    """
    placeholders = _placeholders(record)
    replace_names = _name_replacer(placeholders)

    @cache
    def scrub(field: str, text: str) -> str:
        if field in _NAME_FIELDS and text in placeholders:
            return placeholders[text]
        if field in _FAILURE_FIELDS:
            return _with_words_of_failure(_replace_patterns(replace_names(text), _IN_FAILURES), text)
        if field not in _VOCABULARY_FIELDS:
            text = replace_names(text)
        return _replace_patterns(text, _IN_MESSAGES if field in _MESSAGE_FIELDS else _ANYWHERE)

    copy = _map_text(record, scrub)
    for report in copy.rank_reports:
        report.message = report.message and _only_harmless_words(report.message)
    return copy


def _with_words_of_failure(scrubbed: str, original: str) -> str:
    lost = [words for words in dict.fromkeys(_WORDS_OF_A_NETWORK_FAILURE.findall(original)) if words not in scrubbed]
    return f"{scrubbed} ({', '.join(lost)})" if lost else scrubbed


def _only_harmless_words(message: str) -> str:
    kept = " ".join(_HARMLESS_WORDS.findall(message))
    return message if kept == message else f"{kept} {_PREFIX}quote".strip()


def redacted_message(message: str, names: Iterable[str]) -> str:
    """A message that is no part of a record, without `names` and without whatever else looks like one."""
    return _replace_patterns(without_names(message, names), _IN_MESSAGES)


def without_names(message: str, names: Iterable[str]) -> str:
    """Also without the names of this user and this host."""
    hidden = dict.fromkeys(filter(None, [*names, *_own_user_names(), platform.node()]), f"{_PREFIX}name")
    # What follows the name of a folder is the rest of a path.
    return re.sub(rf"{_PREFIX}name[/\\](?:[^:\n]*?\.\w)?[^\s:,]*", _PATH, _name_replacer(hidden)(message))


def _name_replacer(placeholders: Mapping[str, str]) -> Callable[[str], str]:
    """Replaces each name where it stands as a word."""
    # A short name with no letter in it, such as the serial `0` or the file `-`, would also match in figures.
    telling = [name for name in placeholders if len(name) > _SHORT_NAME_CHARACTERS or re.search(r"[^\W\d]", name)]
    by_lower_case = {name.lower(): placeholders[name] for name in telling}
    by_word = _by_rarest_word(telling)

    def replace_names(text: str) -> str:
        # A cluster has thousands of names, so a text is searched only for those with which it shares a word.
        candidates = {name for word in ["", *_WORD.findall(text.lower())] for name in by_word.get(word, ())}
        if not candidates:
            return text
        # Placeholders match too, so that a host called `host` isn't found again inside its own.
        longest_first = "|".join([_PLACEHOLDER, *map(_name_pattern, sorted(candidates, key=len, reverse=True))])
        known = rf"(?<![^\W_])(?:{longest_first})(?![^\W_])"
        return re.sub(known, lambda name: by_lower_case.get(name[0].lower(), name[0]), text)

    return replace_names


def _by_rarest_word(names: Sequence[str]) -> dict[str, list[str]]:
    """In lower case. A name with no word in it is under the empty one."""
    words_of = {name: _WORD.findall(name.lower()) for name in names}
    counts = Counter(word for words in words_of.values() for word in words)
    by_word = defaultdict(list)
    for name, words in words_of.items():
        by_word[min(words, key=counts.__getitem__, default="")].append(name)
    return by_word


def _name_pattern(name: str) -> str:
    """In any letter case, unless it is short: a host called `gpu` is not every GPU."""
    return f"(?i:{re.escape(name)})" if len(name) > _SHORT_NAME_CHARACTERS else re.escape(name)


def _replace_patterns(text: str, patterns: _Patterns) -> str:
    text = _UUID.sub(lambda uuid: _uuid_placeholder(uuid[0]), text)
    for pattern, placeholder in patterns:
        text = pattern.sub(placeholder, text)
    return text


def _own_user_names() -> set[str]:
    return {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "USERNAME")} - {"root", ""}


def _placeholders(record: Record) -> dict[str, str]:
    """What stands for each name that the record is known to hold."""
    texts: dict[tuple[str, str], None] = {}
    _collect_text(record, texts)
    owners = _HOME_OWNER.findall("\n".join(text for _, text in texts))
    users = {*owners, *_own_user_names()}
    commands = [record.command, *(process.name for gpu in record.gpus for process in gpu.processes)]
    names: dict[str | None, str] = dict.fromkeys(users, f"{_PREFIX}user") | dict.fromkeys(commands, _COMMAND)
    for number, file in enumerate((text for field, text in texts if field == "file"), start=1):
        suffix = PureWindowsPath(file).suffix.lower()
        names[file] = f"{_PREFIX}file-{number}{suffix if suffix[1:] in _FILE_SUFFIXES else ''}"
    names |= {text: _PATH for field, text in texts if field == "folder"}
    for place, machine in enumerate((record, *record.other_hosts)):
        names |= _placeholders_of_machine(machine, place)
    if record.network:
        in_flows = [text for field, text in texts if field in _NODE_FIELDS]
        names |= _placeholders_of_nodes([*(node.name for node in record.network.nodes), *in_flows], names)
    names |= {text: f"{_PREFIX}host-{_digest(text)}" for field, text in texts if field == "identity"}
    ports = dict.fromkeys(text for field, text in texts if field in _PORT_FIELDS and _PORT_NAMED_BY_ADDRESS.match(text))
    names |= {port: f"{_PREFIX}port-{number}" for number, port in enumerate(ports, start=1)}
    # A host that only a log names has nothing of its own to derive a placeholder from.
    for number, host in enumerate((text for field, text in texts if field == "host"), start=1):
        short = _without_domain(host)
        names[host] = names.get(host) or names.get(short) or f"{_PREFIX}host-{number}"
        names.setdefault(short, names[host])
    return {name: placeholder for name, placeholder in names.items() if name and not is_placeholder(name)}


def _without_domain(host: str) -> str:
    return host if host.replace(".", "").isdecimal() else host.split(".")[0]


def _placeholders_of_nodes(nodes: Sequence[str], known: Mapping[str | None, str]) -> dict[str | None, str]:
    """Numbers, which fold into short host lists. A node whose own files are in the record keeps its host's."""
    taken = set(filter(is_placeholder, nodes))
    numbered = (f"{_PREFIX}node-{number}" for number in count(1))
    names: dict[str | None, str] = {}
    for node in dict.fromkeys(nodes):
        placeholder = known.get(node, "")
        # Two nodes may differ only in their domains, and must stay two.
        if not placeholder.startswith(f"{_PREFIX}host-") or placeholder in taken:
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
        names[host] = names[host.split(".")[0]] = names[machine_name(host)] = f"{_PREFIX}host-{_digest(node)}"
    for gpu in record.gpus:
        names[gpu.serial] = f"{_PREFIX}serial-{_digest('serial', gpu.uuid or f'{node} {gpu.index}')}"
        if gpu.uuid:
            names[gpu.uuid] = _uuid_placeholder(gpu.uuid)
    return names


def _node_key(record: Record) -> str:
    """What tells this node from others: its GPUs' UUIDs or, failing those, its figures."""
    uuids = sorted(gpu.uuid for gpu in record.gpus if gpu.uuid)
    return " ".join(uuids) or _map_text(record, lambda _field, _text: "").model_dump_json()


def _uuid_placeholder(uuid: str) -> str:
    return f"{_PREFIX}gpu-{_digest(uuid.lower().removeprefix('gpu-'))}"


def _digest(*parts: str) -> str:
    return sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:12]


def _map_text(value: _Value, change: Callable[[str, str], str], field: str = "") -> _Value:
    """A copy with `change(field, text)` for all free text, so that a new field of the record is covered by default."""
    changed: Any = value
    if value is None:
        return value
    if isinstance(value, str):
        changed = change(field, value)
    elif isinstance(value, list):
        changed = [_map_text(item, change, field) for item in value]
    elif isinstance(value, dict):
        changed = {key: _map_text(item, change, field) for key, item in value.items()}
    elif isinstance(value, Model):
        changed = value.model_copy(
            update={name: _map_text(getattr(value, name), change, name) for name in _text_fields(type(value))}
        )
    return changed  # type: ignore[no-any-return]


def _collect_text(value: object, texts: dict[tuple[str, str], None], field: str = "") -> None:
    """Each text that `_map_text` would change, with its field, in their order."""
    if isinstance(value, str):
        texts[field, value] = None
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _collect_text(item, texts, field)
    elif value is not None and isinstance(value, Model):
        for name in _text_fields(type(value)):
            _collect_text(getattr(value, name), texts, name)


@cache
def _text_fields(model: type[Model]) -> list[str]:
    return [name for name, field in model.model_fields.items() if _holds_text(field.annotation)]


def _holds_text(annotation: Any) -> bool:
    if arguments := get_args(annotation):
        return any(map(_holds_text, arguments))
    return isinstance(annotation, type) and issubclass(annotation, str | Model)
