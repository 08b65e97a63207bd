"""Finding and changing every text in a record, whatever its field."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args

from gpuproof.record.base import Model

_Value = TypeVar("_Value")


def map_text(value: _Value, change: Callable[[str, str], str], field: str = "") -> _Value:
    """A copy with `change(field, text)` for all free text, so that a new field of the record is covered by default."""
    changed: Any = value
    if value is None:
        return value
    if isinstance(value, str):
        changed = change(field, value)
    elif isinstance(value, list):
        changed = [map_text(item, change, field) for item in value]
    elif isinstance(value, dict):
        changed = {key: map_text(item, change, field) for key, item in value.items()}
    elif isinstance(value, Model):
        changed = value.model_copy(
            update={name: map_text(getattr(value, name), change, name) for name in _text_fields(type(value))}
        )
    return changed  # type: ignore[no-any-return]


def texts_in(model: Model) -> list[tuple[str, str]]:
    """Each field and text that `map_text` would change, once, in their order."""
    texts: dict[tuple[str, str], None] = {}
    _collect_text(model, texts)
    return list(texts)


def _collect_text(value: object, texts: dict[tuple[str, str], None], field: str = "") -> None:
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
