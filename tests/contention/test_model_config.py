"""The size of a KV cache from a config.json. The configs are made up, in the form of each family's."""

import json
from itertools import cycle

import pytest

from gpuproof.api.kv_cache import kv_cache
from gpuproof.api.predict import kv_cache_bytes
from gpuproof.errors import InputError

MULTI_HEAD = {"num_hidden_layers": 4, "num_attention_heads": 8, "hidden_size": 80, "torch_dtype": "bfloat16"}
GROUPED = MULTI_HEAD | {"num_key_value_heads": 2}
LATENT = MULTI_HEAD | {"num_key_value_heads": 8, "head_dim": 4, "kv_lora_rank": 32, "qk_rope_head_dim": 4}
OLD_NAMES = {"n_layer": 4, "n_head": 8, "n_embd": 80}
FALCON = MULTI_HEAD | {"model_type": "falcon", "multi_query": True, "num_kv_heads": 4}
WINDOWED = GROUPED | {"sliding_window": 10}
TOKENS = 100
# The values that a layer of GROUPED holds: for every token, and for a window of 10.
FULL, WINDOW = 2 * 2 * 10 * TOKENS, 2 * 2 * 10 * 10

VALUES_OF_CONFIG = {
    "multi-head": (MULTI_HEAD, 4 * 4 * FULL),
    "grouped": (GROUPED, 4 * FULL),
    "null heads": (MULTI_HEAD | {"num_key_value_heads": None, "head_dim": None}, 4 * 4 * FULL),
    "head_dim": (GROUPED | {"head_dim": 20}, 4 * 2 * FULL),
    "smaller values": (GROUPED | {"v_head_dim": 5}, 3 * FULL),
    "latent": (LATENT, 4 * 36 * TOKENS),
    "two blocks a layer": (LATENT | {"model_type": "longcat_flash", "num_layers": 4}, 8 * 36 * TOKENS),
    "nested": ({"hidden_size": 7, "vision_config": OLD_NAMES, "text_config": GROUPED}, 4 * FULL),
    "old names": (OLD_NAMES, 4 * 4 * FULL),
    "multi-query": (OLD_NAMES | {"multi_query": True}, 2 * FULL),
    "early falcon": (FALCON, 2 * FULL),
    "later falcon": (FALCON | {"new_decoder_architecture": True}, 8 * FULL),
    "glm": (MULTI_HEAD | {"multi_query_attention": True, "multi_query_group_num": 2, "kv_channels": 10}, 4 * FULL),
    "dbrx": ({"n_layers": 4, "n_heads": 8, "d_model": 80, "attn_config": {"kv_n_heads": 2}}, 4 * FULL),
    "heads by layer": (MULTI_HEAD | {"num_kv_heads": [2, 2, 4, 4]}, 6 * FULL),
    "all sliding": (WINDOWED, 4 * WINDOW),
    "window off": (WINDOWED | {"use_sliding_window": False, "max_window_layers": 1}, 4 * FULL),
    "late window": (WINDOWED | {"use_sliding_window": True, "max_window_layers": 1}, FULL + 3 * WINDOW),
    "window too long to matter": (GROUPED | {"sliding_window": 4096}, 4 * FULL),
    "pattern": (WINDOWED | {"sliding_window_pattern": 4}, FULL + 3 * WINDOW),
    "gemma 2": (WINDOWED | {"model_type": "gemma2", "head_dim": 10}, 2 * FULL + 2 * WINDOW),
    "gemma 3 leaves out its head size": (GROUPED | {"model_type": "gemma3_text"}, 4 * 2 * 2 * 256 * TOKENS),
    "listed": (WINDOWED | {"layer_types": ["sliding_attention", "full_attention"] * 2}, 2 * FULL + 2 * WINDOW),
    "wider global heads": (WINDOWED | {"sliding_window_pattern": 2, "global_head_dim": 20}, 4 * FULL + 2 * WINDOW),
    "own sliding heads": (
        WINDOWED | {"hybrid_layer_pattern": [0, 1, 1, 1], "swa_num_key_value_heads": 4},
        FULL + 6 * WINDOW,
    ),
    "per-layer settings": (GROUPED | {"per_layer_config": {"03": {"head_dim": 20}}}, 5 * FULL),
    "chunked": (GROUPED | {"attention_chunk_size": 10}, FULL + 3 * WINDOW),
    "shared": (GROUPED | {"num_kv_shared_layers": 3}, FULL),
    "cross": (GROUPED | {"cross_attention_layers": [1]}, 3 * FULL),
    "linear": (GROUPED | {"layer_types": ["linear_attention"] * 3 + ["full_attention"]}, FULL),
    "interval": (GROUPED | {"full_attention_interval": 2, "linear_num_key_heads": 4}, 2 * FULL),
    "jamba": (GROUPED | {"attn_layer_period": 4, "attn_layer_offset": 2, "mamba_d_state": 16}, FULL),
    "letters": (GROUPED | {"hybrid_override_pattern": "M*-E", "mamba_num_heads": 4}, FULL),
    "latent and linear": (LATENT | {"linear_attn_config": {"full_attn_layers": [2, 4]}}, 2 * 36 * TOKENS),
    "pruned": (
        MULTI_HEAD | {"block_configs": [{"attention": {"n_heads_in_group": 4}}, {"attention": {"no_op": True}}] * 2},
        2 * FULL,
    ),
}


@pytest.mark.parametrize(("config", "values"), VALUES_OF_CONFIG.values(), ids=list(VALUES_OF_CONFIG))
def test_the_size_for_each_family(config, values):
    assert kv_cache_bytes(model_config=config, tokens=TOKENS) == 2 * values


@pytest.mark.parametrize(
    ("config", "keys", "size_bytes"),
    [
        (GROUPED | {"torch_dtype": "float32"}, {}, 4 * 4 * FULL),
        ({"dtype": "float32", "text_config": OLD_NAMES}, {}, 4 * 16 * FULL),
        ({"dtype": "float32", "text_config": GROUPED}, {}, 2 * 4 * FULL),
        (GROUPED | {"quantization_config": {"quant_method": "fp8"}}, {}, 2 * 4 * FULL),
        (GROUPED | {"quantization_config": {"kv_cache_scheme": {"num_bits": 8}}}, {}, 4 * FULL),
        (GROUPED, {"dtype": "fp8"}, 4 * FULL),
        (GROUPED, {"tensor_parallel": 2}, 4 * FULL),
        (GROUPED, {"tensor_parallel": 8}, 4 * FULL),
        (LATENT, {"tensor_parallel": 8}, 2 * 4 * 36 * TOKENS),
        (GROUPED, {"layers": 1, "kv_heads": 1, "head_size": 20}, 2 * FULL),
        (GROUPED | {"mamba_d_state": 16}, {"layers": 1}, 2 * FULL),
    ],
)
def test_data_types_and_options(config, keys, size_bytes):
    assert kv_cache_bytes(model_config=config, tokens=TOKENS, **keys) == size_bytes


@pytest.mark.parametrize(
    ("config", "note"),
    [
        (OLD_NAMES, "16 bits are assumed"),
        (WINDOWED, "keeps every token for them copies 31.2 KiB"),
        (GROUPED | {"full_attention_interval": 4}, "Not counted: the state of 3 layers"),
        (LATENT | {"index_head_dim": 8}, "indexer"),
    ],
)
def test_what_is_assumed_or_not_counted_is_said(config, note):
    [only] = kv_cache(model_config=config, tokens=TOKENS).notes()
    assert note in only


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is not JSON"),
        ("[1]", "not one JSON object"),
        ("{} {}", "not one JSON object"),
        ("[" * 1000, "nests more than"),
        ({"text_config": {"model_type": "llama"}}, "Give --layers"),
        ({"n_layer": 2, "head_dim": 8}, "Give --kv-heads"),
        ({"n_layer": 2, "n_head": 3, "n_embd": 10}, "Give --head-size"),
        (GROUPED | {"head_dim": "wide"}, "`head_dim` should be a whole number"),
        (GROUPED | {"num_hidden_layers": 10**9}, "makes no sense"),
        (GROUPED | {"layer_types": ["full_attention"]}, "a list of 4 layers"),
        (GROUPED | {"layer_types": ["novel_attention"] * 4}, "'novel_attention'"),
        (GROUPED | {"mamba_d_state": 16}, "names none with a KV cache"),
        (GROUPED | {"compress_ratios": [4] * 4}, "compresses its cache"),
        (GROUPED | {"is_encoder_decoder": True}, "has an encoder"),
        (GROUPED | {"kv_lora_rank": 32}, "no `qk_rope_head_dim`"),
    ],
)
def test_what_cannot_be_known_is_refused(cli, precheck, tmp_path, text, reason):
    (tmp_path / "config.json").write_text(text if isinstance(text, str) else json.dumps(text))
    outcome = cli("predict", precheck, "--copy", "0:1", "--model-config", "config.json", "--tokens", 1)
    assert outcome.status == 2 and reason in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_takes_the_models_folder(cli, precheck, tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps(GROUPED), encoding=encoding)
    answer = cli("predict", precheck, "--copy", "0:1", "--model-config", ".", "--tokens", TOKENS, "--json").json
    assert answer["size_bytes"] == 2 * 4 * FULL
    assert answer["kv_cache"] == "100 tokens in bfloat16; 4 layers with 2 KV heads of size 10"


def test_heads_that_do_not_split_evenly_are_refused():
    with pytest.raises(InputError, match="8 KV heads can't be split evenly over 3"):
        kv_cache_bytes(model_config=MULTI_HEAD, tokens=1, tensor_parallel=3)


def test_a_config_with_megabytes_of_quantisation_settings(tmp_path):
    ignored = [f"model.layers.{number}.mlp.experts.gate_projection" for number in range(60_000)]
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": {"ignore": ignored}} | GROUPED))
    assert kv_cache_bytes(model_config=tmp_path, tokens=TOKENS) == 2 * 4 * FULL


@pytest.mark.parametrize(
    ("usual", "others"),
    {
        "num_hidden_layers": "n_layer n_layers num_layers num_transformer_layers decoder_layers",
        "num_attention_heads": "n_head n_heads num_heads attention_heads decoder_attention_heads",
        "num_key_value_heads": "num_kv_heads n_head_kv n_kv_heads kv_n_heads num_attention_groups",
        "hidden_size": "n_embd n_embed d_model dim model_dim",
        "sliding_window": "sliding_window_size attention_window_size window_size",
    }.items(),
)
def test_other_names_of_a_setting(usual, others):
    rest = {key: value for key, value in WINDOWED.items() if key != usual}
    for other in others.split():
        assert kv_cache_bytes(model_config=rest | {other: WINDOWED[usual]}, tokens=TOKENS) == 2 * 4 * WINDOW, other


@pytest.mark.parametrize(
    ("changes", "values"),
    [
        *(({name: 20}, 8 * FULL) for name in ("attention_head_dim", "kv_channels", "head_size", "d_head", "dim_head")),
        *(
            ({key: [name] * 3 + ["attention"], "sliding_window": 10, "attention_chunk_size": 20}, FULL + 3 * values)
            for names, values in {
                "full_attention global hybrid indexed_attention deepseek_sparse_attention * G": FULL,
                "sliding_attention hybrid_sliding local L": WINDOW,
                "chunked_attention": 2 * WINDOW,
                "linear_attention mamba recurrent conv M mlp moe - E": 0,
            }.items()
            for name, key in zip(names.split(), cycle(["layer_types", "layers_block_type", "attention_layers"]))
        ),
        ({"attn_type_list": [0, 0, 1]}, FULL),
        ({"block_types": ["recurrent", "attention"], "attention_window_size": 10}, 2 * WINDOW),
        ({"block_types": ["recurrent", "attention"]}, 2 * FULL),
        ({"attn_layer_indices": [0]}, FULL),
        ({"full_attn_idxs": [0, 3]}, 2 * FULL),
        ({"attn_layer_period": 3}, 2 * FULL),
        ({"attention_chunk_size": 10, "no_rope_layers": [1, 0, 0]}, 2 * FULL + 2 * WINDOW),
        ({"attention_chunk_size": 10, "no_rope_layer_interval": 2}, 2 * FULL + 2 * WINDOW),
        ({"sliding_window": 10, "sliding_window_pattern": "LLG"}, FULL + 3 * WINDOW),
        ({"sliding_window": 10, "global_attn_every_n_layers": 2}, 2 * FULL + 2 * WINDOW),
        ({"sliding_window": 10, "model_type": "cohere2"}, FULL + 3 * WINDOW),
        ({"sliding_window": 0}, 4 * FULL),
        ({"attention_k_eq_v": True, "num_global_key_value_heads": 1}, 2 * FULL),
        ({"attn_type": "multiquery_attention"}, 2 * FULL),
        ({"multi_query_attention": True}, 2 * FULL),
        ({"model_type": "gpt_bigcode"}, 2 * FULL),
        ({"model_type": "falcon"}, 2 * FULL),
        ({"model_type": "falcon", "n_head_kv": 2}, 4 * FULL),
        ({"model_type": "gemma"}, 4 * 2 * 2 * 256 * TOKENS),
        ({"block_configs": [{"attention": {"replace_with_linear": True}}]}, 3 * FULL),
    ],
    ids=str,
)
def test_rarer_ways_to_describe_layers(changes, values):
    assert kv_cache_bytes(model_config=GROUPED | changes, tokens=TOKENS) == 2 * values


@pytest.mark.parametrize("key", ["thinker_config", "text_config", "llm_config", "language_config", "lm_config"])
def test_each_place_of_the_language_model(key):
    assert kv_cache_bytes(model_config={key: GROUPED}, tokens=TOKENS) == 2 * 4 * FULL


@pytest.mark.parametrize(
    "key",
    [
        *("compress_rates", "kv_source_layers", "n_recurrent_layers", "loop_layer_index_end"),
        *("ssm_cfg", "linear_attn_config", "linear_num_key_heads", "layer_group_size", "state_size"),
    ],
)
def test_settings_that_leave_the_size_open(key):
    with pytest.raises(InputError, match="ive --size"):
        kv_cache_bytes(model_config=GROUPED | {key: 4}, tokens=TOKENS)


@pytest.mark.parametrize(
    ("names", "bits"),
    {
        "fp32 float32": 32,
        "fp16 float16 half bf16 bfloat16": 16,
        "fp8 float8 fp8_e4m3 fp8_e5m2 float8_e4m3fn float8_e5m2 int8": 8,
        "fp4 int4": 4,
    }.items(),
)
def test_the_bits_of_each_data_type(names, bits):
    for name in names.split():
        assert kv_cache_bytes(model_config=GROUPED, tokens=TOKENS, dtype=name) == 4 * FULL * bits // 8, name
