"""Replace whatever identifies a machine or its users."""

import platform
import re
from collections.abc import Iterable
from functools import cache

from gpuproof.record.record import Record
from gpuproof.record.redaction.known_names import name_replacer
from gpuproof.record.redaction.patterns import (
    ANYWHERE,
    IN_FAILURES,
    IN_MESSAGES,
    only_harmless_words,
    replace_patterns,
    with_words_of_failure,
)
from gpuproof.record.redaction.placeholders import (
    NODE_FIELDS,
    PATH,
    PORT_FIELDS,
    PREFIX,
    is_placeholder,
    own_user_names,
    placeholders_of,
)
from gpuproof.record.redaction.texts import map_text

__all__ = ["is_placeholder", "redacted", "redacted_message", "without_names"]

# Rules read these fields, and a host called `A100` must not change what they say.
_VOCABULARY_FIELDS = frozenset(
    {
        *("id", "model", "operation", "data_type", "step", "format", "kind", "port", "bus_id", "cpu_affinity"),
        *("bridge_bus_ids", "gpu_model", "nccl_network", "link_layer", "state", "program"),
    }
)
_NAME_FIELDS = NODE_FIELDS | PORT_FIELDS | {"host", "identity", "uuid", "serial", "file", "command", "folder"}
# A transport's words on a failure may name any machine of the site, and not only those of the test.
_FAILURE_FIELDS = frozenset({"problem", "detail", "failure"})
_MESSAGE_FIELDS = frozenset({"text", "reason", "message", "evidence"})


def redacted(record: Record) -> Record:
    """A copy with placeholders for host names, UUIDs, serials, user names, file names and command lines.

    A GPU or a host gets the same placeholder in every record, so redacted records can still be compared. Placeholders
    derive from UUIDs, never from names or serials, which are few enough to guess. A network's nodes are numbered.
    """
    placeholders = placeholders_of(record)
    replace_names = name_replacer(placeholders)

    @cache
    def scrub(field: str, text: str) -> str:
        if field in _NAME_FIELDS and text in placeholders:
            return placeholders[text]
        if field in _FAILURE_FIELDS:
            return with_words_of_failure(replace_patterns(replace_names(text), IN_FAILURES), text)
        if field not in _VOCABULARY_FIELDS:
            text = replace_names(text)
        return replace_patterns(text, IN_MESSAGES if field in _MESSAGE_FIELDS else ANYWHERE)

    copy = map_text(record, scrub)
    for report in copy.rank_reports:
        report.message = report.message and only_harmless_words(report.message)
    return copy


def redacted_message(message: str, names: Iterable[str]) -> str:
    """A message that is no part of a record, without `names` and without whatever else looks like one."""
    return replace_patterns(without_names(message, names), IN_MESSAGES)


def without_names(message: str, names: Iterable[str]) -> str:
    """Also without the names of this user and this host."""
    hidden = dict.fromkeys(filter(None, [*names, *own_user_names(), platform.node()]), f"{PREFIX}name")
    # What follows the name of a folder is the rest of a path.
    return re.sub(rf"{PREFIX}name[/\\](?:[^:\n]*?\.\w)?[^\s:,]*", PATH, name_replacer(hidden)(message))
