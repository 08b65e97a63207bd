"""Replacing what merely looks like a path, an address or a name."""

import re
from collections.abc import Sequence

from gpuproof.record.redaction.placeholders import COMMAND, FILE_SUFFIXES, PATH, PREFIX, uuid_placeholder

_UUID = re.compile(
    r"(?i)(?<!redacted-)\b(?:(?:GPU|MIG)-[0-9a-f]{6}[0-9a-f-]*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_ABSOLUTE_PATH = r"""(?x)
    (?<![\w/.])
    (?!/(?:dev/nvidia|proc/|sys/|etc/|usr/lib|usr/local/cuda))  # any other folder may be named after a person
    (?:~|\b[A-Z]:)?
    (?:[/\\][\w.@+-]+(?:\ [\w.@+-]+){0,3})+  # folders, with up to three spaces each
    [/\\][\w.@+-]+
"""
# The files that gpuproof names itself are called after the time.
_RELATIVE_PATH = rf"(?<![\w./\\-])(?!{PREFIX}file-|gpuproof-\w+-\d)[\w./\\-]+\.(?:{'|'.join(FILE_SUFFIXES)})\b"

_GROUP = "[0-9a-f]{1,4}"
_IPV6 = rf"{_GROUP}(?::{_GROUP}){{7}}|{_GROUP}(?::{_GROUP}){{0,5}}::{_GROUP}(?::{_GROUP}){{0,5}}"
_BEFORE_A_HOST = "host|hostname|node|peer|server|to|from|via|on|with"
_NUMBERED_NAME = rf"(?!{PREFIX}|mlx\d)[a-z][\w-]*\d[\w-]*(?:\.[\w-]+)*"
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
ANYWHERE: _Patterns = (
    (re.compile(_ABSOLUTE_PATH), PATH),
    # In a shell's prompt, a folder and a command follow.
    (re.compile(r"(?<![\w.-])[\w.-]+@[\w.-]*\w(?::~.*)?"), f"{PREFIX}login"),
    # The kernel names the process in an Xid message.
    (re.compile(r"\bname=[^,\n]+"), f"name={COMMAND}"),
    # NCCL starts its lines with the host's name, and prints them into the middle of other programs' lines.
    (re.compile(r"(?<![\w.-])[\w.-]+:\d+:\d+ \[\d+\] .*"), f"{PREFIX}quote"),
)
IN_MESSAGES: _Patterns = (
    # Another program's own words may name any host, and not only this record's.
    (re.compile(r"""(?s)".*"|(?<!\w)'.*'(?!\w)"""), f"{PREFIX}quote"),
    (re.compile(r"(Can't (?:read|write|run) ).+?(?=: )"), rf"\1{PATH}"),
    # Elsewhere four numbers are a library's version.
    (re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)"), f"{PREFIX}address"),
    # MAC addresses and GIDs byte by byte, and GUIDs as sysfs gives them.
    (re.compile(r"(?i)\b(?:[0-9a-f]{2,3}:){5,}[0-9a-f]{2,3}(?![\w:])"), f"{PREFIX}address"),
    (re.compile(r"(?i)(?<!\w)(?<![0-9a-f]:)(?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?!:?\w)"), f"{PREFIX}address"),
    (re.compile(r"(?i)(guid\W{1,4})(?:0x)?[0-9a-f]{12,16}\b"), rf"\1{PREFIX}address"),
    # IPv6, and InfiniBand's GIDs. A time of day and a bus address have fewer groups.
    (re.compile(rf"(?i)(?<![\w:])(?:{_IPV6})(?![\w:])"), f"{PREFIX}address"),
    # NCCL's peers, and the kernel's victims.
    (re.compile(r"[\w.%-]+(?=<\d+>)"), f"{PREFIX}address"),
    (re.compile(r"(?i)(\bprocess \d+ \()[^)]*"), rf"\1{COMMAND}"),
    (re.compile(r"(?i)(\b(?:in|for) process )\S+(?= pid)"), rf"\1{COMMAND}"),
    (re.compile(r"(?i)(stuck for \d+s! \[)[^\]]*"), rf"\1{COMMAND}"),
    (re.compile(r"(?i)(\buid[:=])\d+"), rf"\1{PREFIX}user"),
    (re.compile(r"(output of several (?:hosts|services) \()[^)]*"), rf"\1{PREFIX}name"),
    *ANYWHERE,
    (re.compile(_RELATIVE_PATH), PATH),
)
IN_FAILURES: _Patterns = (
    *IN_MESSAGES,
    (re.compile(r"(?i)\b(?:0x)?[0-9a-f]{16}\b"), f"{PREFIX}address"),
    (re.compile(rf"(?i)(?<![\w:])(?:(?:{_GROUP}:){{1,7}}:|::){_GROUP}(?::{_GROUP})*(?!\w)"), f"{PREFIX}address"),
    # A name with its domain, and then the domain of a name that has been replaced.
    (re.compile(r"(?<![\w./-])[\w-]+(?:\.[\w-]+)+\.[a-z]{2,}(?![\w-]|\.\w)"), f"{PREFIX}name"),
    (re.compile(rf"({PREFIX}(?:host|node)-\w+)(?:\.[\w-]+)+"), r"\1"),
    (re.compile(rf"(?i)(\b(?:{_BEFORE_A_HOST})[ :=]+){_NUMBERED_NAME}"), rf"\1{PREFIX}name"),
)


def replace_patterns(text: str, patterns: _Patterns) -> str:
    text = _UUID.sub(lambda uuid: uuid_placeholder(uuid[0]), text)
    for pattern, placeholder in patterns:
        text = pattern.sub(placeholder, text)
    return text


def with_words_of_failure(scrubbed: str, original: str) -> str:
    lost = [words for words in dict.fromkeys(_WORDS_OF_A_NETWORK_FAILURE.findall(original)) if words not in scrubbed]
    return f"{scrubbed} ({', '.join(lost)})" if lost else scrubbed


def only_harmless_words(message: str) -> str:
    kept = " ".join(_HARMLESS_WORDS.findall(message))
    return message if kept == message else f"{kept} {PREFIX}quote".strip()
