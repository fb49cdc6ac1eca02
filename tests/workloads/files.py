"""Small inputs of each kind, written here."""

import csv
import json

PROFILE_COLUMNS = [
    *("Step Id", "Name", "Type", "Duration(us)", "Block Dim", "HF32 Eligible"),
    *("Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types", "Output Formats"),
]

# The sizes are those of each model's published config.json.
LLAMA_3_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 32,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
}
QWEN3_30B_A3B = {
    "model_type": "qwen3_moe",
    "hidden_size": 2048,
    "head_dim": 128,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "num_hidden_layers": 48,
    "sliding_window": None,
    "vocab_size": 151936,
}
DEEPSEEK_V3 = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "first_k_dense_replace": 3,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "num_attention_heads": 128,
    "num_hidden_layers": 61,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "vocab_size": 129280,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}
MIXTRAL_8X7B = LLAMA_3_8B | {
    "architectures": ["MixtralForCausalLM"],
    "model_type": "mixtral",
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "vocab_size": 32000,
}


def text_file(folder, text, name="shapes.csv"):
    path = folder / name
    path.write_bytes(text.encode())
    return path


def config_file(folder, config):
    return text_file(folder, json.dumps(config), "config.json")


def call(kind, inputs, output, us=10.0, dtypes=None, formats=None, out_dtype="DT_BF16", out_format="ND", hf32="NO"):
    """A row as the profiler writes it, with quotes inside the cells of shapes."""
    count = inputs.count(";") + 1
    dtypes, formats = dtypes or ";".join(["DT_BF16"] * count), formats or ";".join(["ND"] * count)
    return [1, f"aclnn{kind}", kind, us, 20, hf32, f'"{inputs}"', dtypes, formats, f'"{output}"', out_dtype, out_format]


def profile_file(folder, rows, columns=PROFILE_COLUMNS):
    path = folder / "kernel_details.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path
