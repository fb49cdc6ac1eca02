import pytest

from opt_model import Attention, InputError
from opt_model.workloads.reading import read_workload
from tests.workloads.files import DEEPSEEK_V3, LLAMA_3_8B, MIXTRAL_8X7B, QWEN3_30B_A3B, config_file, text_file


def layers(folder, config, **options):
    workload = read_workload(config_file(folder, config), **{"tokens": [16]} | options)
    return {name.partition("@")[0]: entry for entry in workload.entries for name in entry.names}


def weights(workload):
    products = [entry for entry in workload.entries if not isinstance(entry.problem, Attention)]
    copies = [
        len(entry.problem.rows) if entry.problem.operator == "grouped" else entry.problem.batch_b for entry in products
    ]
    return sum(entry.count * entry.problem.n * entry.problem.k * n for entry, n in zip(products, copies, strict=True))


@pytest.mark.parametrize("tokens", [1, 4096])
@pytest.mark.parametrize(
    ("config", "published"),
    [(LLAMA_3_8B, 8.03e9), (QWEN3_30B_A3B, 30.5e9), (DEEPSEEK_V3, 671e9), (MIXTRAL_8X7B, 46.7e9)],
)
def test_weights_add_up_to_the_published_parameter_count(tmp_path, config, published, tokens):
    embedding = config["vocab_size"] * config["hidden_size"]
    workload = read_workload(config_file(tmp_path, config), tokens=[tokens])
    assert weights(workload) + embedding == pytest.approx(published, rel=0.002)


def test_ranks_share_the_weights_and_copy_scarce_kv_heads(tmp_path):
    whole, part = (read_workload(config_file(tmp_path, LLAMA_3_8B), tokens=[1], tp=tp) for tp in (1, 8))
    assert weights(whole) == 8 * weights(part)
    attention = layers(tmp_path, LLAMA_3_8B, tp=16, context=900)["attention"].problem
    assert attention == Attention(128, batch=16, heads=2, kv_heads=1, seq_q=1, seq_kv=900)


def test_latent_attention_is_absorbed_only_in_decoding(tmp_path):
    decode, prefill = (
        layers(tmp_path, DEEPSEEK_V3, phase=phase)["attention"].problem for phase in ("decode", "prefill")
    )
    assert decode == Attention(576, v_dim=512, batch=16, heads=128, seq_q=1, seq_kv=4096, shared_kv=True)
    assert prefill == Attention(192, v_dim=128, heads=128, seq_q=16, causal=True)


def test_each_token_goes_to_its_chosen_experts(tmp_path):
    experts = layers(tmp_path, DEEPSEEK_V3)["experts.down_proj"]
    assert (experts.count, sum(experts.problem.rows), len(experts.problem.rows)) == (58, 16 * 8, 256)


def test_sliding_windows_cover_only_their_layers(tmp_path):
    found = layers(
        tmp_path, LLAMA_3_8B | {"sliding_window": 128, "layer_types": ["sliding_attention"] * 5 + ["full"] * 27}
    )
    assert (found["attention"].count, found["window_attention"].count) == (27, 5)
    assert found["window_attention"].problem.window == (127, 0)
    assert "window_attention" not in layers(
        tmp_path, QWEN3_30B_A3B | {"sliding_window": 128, "use_sliding_window": False}
    )


W8A8 = {"weights": {"num_bits": 8, "type": "int"}, "input_activations": {"num_bits": 8, "type": "int"}}


@pytest.mark.parametrize(
    ("quantisation", "storage"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, ("bf16", "int4", 128)),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, ("bf16", "int8", None)),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, ("fp8", "fp8", 128)),
        ({"quant_method": "compressed-tensors", "config_groups": {"group_0": W8A8}}, ("int8", "int8", None)),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}, ("bf16", "bf16", None)),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.0.self_attn"]}, ("bf16", "mxfp4", None)),
    ],
)
def test_quantisation_sets_the_weights_but_spares_the_head(tmp_path, quantisation, storage):
    found = layers(tmp_path, LLAMA_3_8B | {"quantization_config": quantisation})
    projection = found["qkv_proj"].problem
    assert (projection.dtype, projection.b_dtype, projection.group_size) == storage
    assert found["lm_head"].problem.b_dtype == "bf16"


def test_dtype_replaces_the_quantisation(tmp_path):
    assert {entry.problem.dtype for entry in layers(tmp_path, DEEPSEEK_V3, dtype="fp16").values()} == {"fp16"}


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"model_type": "mamba", "architectures": None}, {}, "unknown architecture 'mamba'"),
        ({"architectures": ["RwkvForCausalLM"]}, {}, "unknown architecture 'RwkvForCausalLM'"),
        ({"hidden_size": None}, {}, "no hidden_size"),
        ({"vocab_size": "many"}, {}, "vocab_size must be a whole number"),
        ({"num_hidden_layers": 10**9}, {}, "over the limit"),
        ({"quantization_config": {"quant_method": "aqlm"}}, {}, "unknown quant_method 'aqlm'"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 3}}, {}, "3-bit"),
        ({}, {"tp": 3}, "does not divide the 32 attention heads"),
        ({}, {"tokens": [0]}, "tokens must be at least 1"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(tmp_path, change, options, cause):
    with pytest.raises(InputError, match=cause):
        layers(tmp_path, LLAMA_3_8B | change, **options)


@pytest.mark.parametrize("text", ["{", "[1]", "[" * 100_000, '{"a": 1}'], ids=len)
def test_other_json_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"JSON|not a Hugging Face config"):
        read_workload(text_file(tmp_path, text, "config.json"))
