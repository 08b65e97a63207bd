"""The size of a model's KV cache."""

from collections.abc import Mapping
from typing import Any

from gpuproof.api.arguments import StrPath, path_of, whole_number_of
from gpuproof.contention.kv_cache import DEFAULT_DTYPE, MAX_LAYERS, AttentionLayer, KvCache, dtype_name, require_count
from gpuproof.contention.model_config import Given, shape_of
from gpuproof.errors import InputError
from gpuproof.readers.json_limits import decode_json
from gpuproof.readers.opening import open_file

ModelConfig = StrPath | Mapping[str, Any]


def kv_cache(
    *,
    tokens: int,
    model_config: ModelConfig | None = None,
    layers: int | None = None,
    kv_heads: int | None = None,
    head_size: int | None = None,
    dtype: object = None,
    tensor_parallel: int = 1,
) -> KvCache:
    """The arguments are those of `gpuproof.kv_cache_bytes`."""
    given = Given(
        layers=None if layers is None else require_count("layers", whole_number_of("layers", layers), MAX_LAYERS),
        kv_heads=None if kv_heads is None else require_count("KV heads", whole_number_of("kv_heads", kv_heads)),
        head_size=None if head_size is None else require_count("head size", whole_number_of("head_size", head_size)),
        dtype=None if dtype is None else dtype_name(dtype),
    )
    tokens, tensor_parallel = whole_number_of("tokens", tokens), whole_number_of("tensor_parallel", tensor_parallel)
    if model_config is not None:
        shape = shape_of(*_read_config(model_config), given)
        return KvCache(shape.layers, tokens, shape.dtype, tensor_parallel, shape.notes)
    if not (given.layers and given.kv_heads and given.head_size):
        raise InputError("Give either --model-config, or all of --layers, --kv-heads and --head-size.")
    layer = AttentionLayer(given.kv_heads, given.head_size, given.head_size)
    return KvCache([layer] * given.layers, tokens, given.dtype or DEFAULT_DTYPE, tensor_parallel)


def _read_config(model_config: ModelConfig) -> tuple[str, Mapping[str, Any]]:
    """Its name for messages, and its settings."""
    if isinstance(model_config, Mapping):
        return "`model_config`", model_config
    path = path_of("model_config", model_config)
    with open_file(path / "config.json" if path.is_dir() else path) as file:
        name, text = file.name, file.text().strip()
    advice = "Give the config.json of a Hugging Face model."
    try:
        values, end = decode_json(text)
    except ValueError as error:
        raise InputError(f"{name} is not JSON: {error}. {advice}") from error
    if not isinstance(values, dict) or end < len(text):
        raise InputError(f"{name} is not one JSON object. {advice}")
    return name, values
