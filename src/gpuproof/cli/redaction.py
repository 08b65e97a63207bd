"""--redact for the lines on standard error, which name files and hosts before there is any record to redact."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import typer

# Their values say nothing of a machine or its users. Whatever else was typed is hidden.
_HARMLESS_OPTIONS = frozenset(
    {
        *("only", "soak", "gpus", "gpu", "ordered", "columns", "job", "format"),
        *("interval", "duration", "timeout", "max_size", "transport"),
    }
)

_arguments: ContextVar[Mapping[str, object] | None] = ContextVar("arguments under --redact", default=None)


def note_option(context: typer.Context, redact: bool) -> bool:
    """The callback of --redact. The arguments that follow it are yet to be filled in."""
    _arguments.set(context.params if redact else None)
    return redact


def forget_option() -> None:
    _arguments.set(None)


def applied_to(message: str) -> str:
    if (arguments := _arguments.get()) is None:
        return message
    from gpuproof.record.redact import redacted_message

    names = {name for word in _typed_words(arguments) for name in _names_in(word)} - {"gpuproof"}
    return "\n".join(redacted_message(line, names) for line in message.split("\n"))


def applied_to_usage_error(message: str, typed: Sequence[str], commands: Iterable[str]) -> str:
    """The parser may refuse a word before it has come to --redact, so any word but an option's name is hidden."""
    if not any(word.partition("=")[0] == "--redact" for word in typed):
        return message
    from gpuproof.record.redact import without_names

    values = {word.partition("=")[2] if word.startswith("--") else word for word in typed}
    values = {value for value in values if not re.fullmatch("-[a-z]", value)} - {"gpuproof", *commands}
    return without_names(message, [*values, *(repr(value)[1:-1] for value in values)])


def _typed_words(arguments: Mapping[str, object]) -> Iterator[str]:
    for option, value in arguments.items():
        if option not in _HARMLESS_OPTIONS:
            words = value if isinstance(value, list | tuple) else [value]
            yield from (str(word) for word in words if isinstance(word, str | Path))


def _names_in(word: str) -> list[str]:
    """How a message may spell a path, the folders above it and the entries in it."""
    path = Path(word)
    names = [word, path, path.name, *path.parents]
    with suppress(OSError):
        names += path.iterdir()
    return list(map(str, names))
