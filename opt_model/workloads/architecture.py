"""What a Hugging Face config.json says about a decoder: its sizes, and how its weights are stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from opt_model.errors import InputError, shown, whole
from opt_model.files import StrPath, read_text
from opt_model.workloads.table import dtype_name

# Decoders whose layers are attention and a gated MLP, dense or of experts, by `model_type`.
MODEL_TYPES = (
    "llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "deepseek_v2", "deepseek_v3", "kimi_k2",
    "glm4", "glm4_moe", "gemma", "gemma2", "phi3", "internlm2", "internlm3", "gpt_oss",
)  # fmt: skip
_MAX_LAYERS = 10_000
_MAX_CONFIG_BYTES = 16 << 20


class Storage(NamedTuple):
    """The dtypes of a linear layer, under the names of `Matmul`'s fields."""

    dtype: str
    b_dtype: str = ""
    group_size: int | None = None


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]
    model_type: str

    def size(self, *keys: str, default: int | None = None, least: int = 1) -> int:
        """The first of `keys` that the config has."""
        for key in keys:
            if (value := self.values.get(key)) is not None:
                return whole(key, int(value) if isinstance(value, float) and value.is_integer() else value, least)
        if default is None:
            raise InputError(f"this {self.model_type} config has no {keys[0]}")
        return default

    @property
    def layers(self) -> int:
        return whole("num_hidden_layers", self.size("num_hidden_layers"), most=_MAX_LAYERS)

    @property
    def dtype(self) -> str:
        return dtype_name(str(self.values.get("dtype") or self.values.get("torch_dtype") or "bf16"))

    @property
    def experts(self) -> int:
        is_dense = not any(mark in self.model_type for mark in ("moe", "mixtral", "deepseek", "kimi", "oss"))
        keys = ("num_experts", "n_routed_experts", "num_local_experts")
        return 0 if is_dense else self.size(*keys, default=0 if "deepseek" in self.model_type else None, least=0)

    @property
    def expert_layers(self) -> int:
        """How many layers have experts in place of a dense MLP."""
        first = self.size("first_k_dense_replace", default=0, least=0)
        every, step = self.size("moe_layer_freq", default=1), self.size("decoder_sparse_step", default=1)
        dense = _list(self.values, "mlp_only_layers")
        sparse = (i % every == 0 and (i + 1) % step == 0 and i not in dense for i in range(first, self.layers))
        return sum(sparse) if self.experts else 0

    @property
    def window_layers(self) -> int:
        """How many layers attend within `sliding_window`."""
        if not self.values.get("sliding_window"):
            return 0
        if kinds := _list(self.values, "layer_types"):
            return kinds[: self.layers].count("sliding_attention")
        if self.model_type.startswith("qwen"):
            full = self.size("max_window_layers", default=0, least=0)
            return max(0, self.layers - full) if self.values.get("use_sliding_window") else 0
        return (self.layers + 1) // 2 if self.model_type in ("gemma2", "gpt_oss") else self.layers

    def storage(self, module: str) -> Storage:
        """How the linear layers under `module`, such as `self_attn`, are stored."""
        settings = _object(self.values, "quantization_config")
        spared = (
            name for key in ("modules_to_not_convert", "ignore", "ignored_layers") for name in _list(settings, key)
        )
        in_every_layer = (str(name) for name in spared if not any(map(str.isdigit, str(name))))
        if not settings or any(name.rstrip(".*$").removesuffix("s").endswith(module) for name in in_every_layer):
            return Storage(self.dtype)
        return _quantised(Config(settings, "quantization"), self.dtype)


def read_config(path: StrPath) -> Config:
    text = read_text(path, _MAX_CONFIG_BYTES)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(values, dict) or not (values.get("model_type") or values.get("architectures")):
        raise InputError(f"{path} is not a Hugging Face config: it has neither model_type nor architectures")
    names = [str(name) for name in (values.get("model_type"), *_list(values, "architectures")) if name]
    known = {name.replace("_", ""): name for name in MODEL_TYPES}
    found = [known.get(name.lower().removesuffix("forcausallm").replace("_", ""), "") for name in names]
    if not found or not all(found):
        strangers = " / ".join(shown(name) for name, match in zip(names[:3], found, strict=False) if not match)
        raise InputError(
            f"unknown architecture {strangers}; write its shapes as a CSV. Known: {', '.join(MODEL_TYPES)}"
        )
    return Config(values, found[0])


def _quantised(settings: Config, dtype: str) -> Storage:
    method = str(settings.values.get("quant_method")).lower()
    if method in ("fp8", "fbgemm_fp8"):
        block = _list(settings.values, "weight_block_size")
        return Storage("fp8", "fp8", whole("weight_block_size", block[-1]) if block else None)
    if method == "mxfp4":
        return Storage(dtype, "mxfp4")
    if method in ("awq", "gptq", "auto-round"):
        return Storage(dtype, _narrow("int", settings.size("bits", "w_bit")), _group_size(settings))
    if method == "compressed-tensors":
        groups = _object(settings.values, "config_groups")
        schemes = {_compressed(_object(groups, name), dtype) for name in groups}
        if len(schemes) != 1:
            raise InputError(f"quantization_config has {len(schemes)} schemes; choose one dtype with --dtype")
        return schemes.pop()
    raise InputError(
        f"unknown quant_method {shown(method)}; choose a dtype with --dtype. "
        "Known: fp8, fbgemm_fp8, mxfp4, awq, gptq, auto-round, compressed-tensors"
    )


def _compressed(scheme: Mapping[str, Any], dtype: str) -> Storage:
    weights, inputs = (Config(_object(scheme, key), "quantization") for key in ("weights", "input_activations"))
    if inputs.values:
        dtype = _narrow(inputs.values.get("type", "int"), inputs.size("num_bits"))
    return Storage(dtype, _narrow(weights.values.get("type", "int"), weights.size("num_bits")), _group_size(weights))


def _narrow(kind: object, bits: int) -> str:
    name = {"int4": "int4", "int8": "int8", "float8": "fp8", "float4": "mxfp4"}.get(f"{kind}{bits}")
    if name is None:
        raise InputError(f"quantization_config asks for {bits}-bit {shown(kind)}, which no Ascend kernel reads")
    return name


def _group_size(settings: Config) -> int | None:
    block = _list(settings.values, "block_structure")
    size = (
        whole("block_structure", block[-1])
        if block
        else settings.size("group_size", "q_group_size", default=0, least=-1)
    )
    return size if size > 0 else None  # -1 is one scale for each column


def _list(values: Mapping[str, Any], key: str) -> list[Any]:
    if not isinstance(value := values.get(key) or [], list):
        raise InputError(f"{key} must be a list, not {shown(value)}")
    return value


def _object(values: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(value := values.get(key) or {}, dict):
        raise InputError(f"{key} must be an object, not {shown(value)}")
    return value
