"""The matmuls and attention of one forward pass of a decoder, on one tensor-parallel rank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opt_model.attention.problem import Attention
from opt_model.dtypes import DTYPES
from opt_model.errors import InputError, one_of, whole
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.problem import Problem
from opt_model.workloads.architecture import Config, Storage
from opt_model.workloads.workload import Entry, Workload, merged

DEFAULT_TOKENS = (1, 16, 4096)
DEFAULT_CONTEXT = 4096
MAX_DECODE_TOKENS = 256  # under `auto`, a longer step is a prefill
PHASES = ("auto", "decode", "prefill")

Layer = tuple[str, int, Problem]  # with the number of times that it runs


def decoder_workload(
    config: Config,
    tokens: Sequence[int] = DEFAULT_TOKENS,
    tp: int = 1,
    context: int = DEFAULT_CONTEXT,
    phase: str = "auto",
    dtype: str | None = None,
) -> Workload:
    """One step for each of `tokens`. `dtype` replaces the config's dtype and its quantisation."""
    tp, context, phase = whole("tp", tp), whole("context", context), one_of("phase", phase, PHASES)
    steps = [
        _Step(config, count, tp, context, phase == "decode" or (phase == "auto" and count <= MAX_DECODE_TOKENS), dtype)
        for count in dict.fromkeys(whole("tokens", count) for count in tokens)
    ]
    entries = merged(
        Entry(problem, count, (f"{name}@{step.tokens}",))
        for step in steps
        for name, count, problem in step.layers()
        if count
    )
    notes = [f"{config.model_type}, {config.layers} layers, one rank of {tp}. Counts are for one step."]
    for decodes, meaning in ((True, f"decode, each token after {context} of its own"), (False, "a prefill")):
        if counts := [str(step.tokens) for step in steps if step.decodes == decodes]:
            notes.append(f"@{', @'.join(counts)}: {meaning}.")
    notes += ["Tokens are spread evenly over the experts."] * bool(config.expert_layers)
    return Workload(entries, "config", notes=(" ".join(notes),))


@dataclass(frozen=True)
class _Step:
    config: Config
    tokens: int
    tp: int
    context: int
    decodes: bool
    dtype: str | None

    def layers(self) -> Iterator[Layer]:
        config = self.config
        yield from self._latent_attention() if config.values.get("kv_lora_rank") else self._grouped_query_attention()
        if dense := config.layers - config.expert_layers:
            yield from self._mlp("", "mlp", config.size("intermediate_size"), dense)
        if config.expert_layers:
            yield from self._experts()
        yield "lm_head", 1, self._linear(None, -(-config.size("vocab_size") // self.tp), self._hidden)

    def _grouped_query_attention(self) -> Iterator[Layer]:
        config = self.config
        all_heads = config.size("num_attention_heads")
        width = config.size("head_dim", default=256 if "gemma" in config.model_type else self._hidden // all_heads)
        all_kv_heads = config.size("num_key_value_heads", default=all_heads)
        heads = self._share("attention heads", all_heads)
        # With fewer KV heads than ranks, each rank keeps a copy of one.
        kv_heads = 1 if self.tp % all_kv_heads == 0 else self._share("KV heads", all_kv_heads)
        bias = bool(config.values.get("attention_bias", config.model_type.startswith("qwen2")))
        qkv = self._linear("self_attn", (heads + 2 * kv_heads) * width, self._hidden, bias)
        yield "qkv_proj", config.layers, qkv
        sizes = {"head_dim": width, "heads": heads, "kv_heads": kv_heads}
        yield "attention", config.layers - config.window_layers, self._attention(**sizes)
        if config.window_layers:
            window = (config.size("sliding_window") - 1, 0)
            yield "window_attention", config.window_layers, self._attention(window=window, **sizes)
        yield "o_proj", config.layers, self._linear("self_attn", self._hidden, heads * width)

    def _latent_attention(self) -> Iterator[Layer]:
        config, layers = self.config, self.config.layers
        heads = self._share("attention heads", config.size("num_attention_heads"))
        latent, plain, rotary, value = map(
            config.size, ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
        )
        if rank := config.size("q_lora_rank", default=0, least=0):
            yield "q_a_proj", layers, self._linear("self_attn", rank, self._hidden)
        query = self._linear("self_attn", heads * (plain + rotary), rank or self._hidden)
        yield "q_b_proj" if rank else "q_proj", layers, query
        yield "kv_a_proj", layers, self._linear("self_attn", latent + rotary, self._hidden)
        if self.decodes:  # kv_b_proj is absorbed into the query and the output, so that all heads read the latent cache
            each_head: dict[str, Any] = {"batch_a": heads, "batch_b": heads, "dtype": self._float}
            yield "k_absorb", layers, Matmul(self.tokens, latent, plain, **each_head)
            attention = self._attention(head_dim=latent + rotary, v_dim=latent, heads=heads, kv_heads=1, shared_kv=True)
            yield "attention", layers, attention
            yield "v_absorb", layers, Matmul(self.tokens, value, latent, trans_b=True, **each_head)
        else:
            yield "kv_b_proj", layers, self._linear("self_attn", heads * (plain + value), latent)
            yield (
                "attention",
                layers,
                self._attention(head_dim=plain + rotary, v_dim=value, heads=heads, kv_heads=heads),
            )
        yield "o_proj", layers, self._linear("self_attn", self._hidden, heads * value)

    def _mlp(self, prefix: str, module: str, width: int, layers: int) -> Iterator[Layer]:
        width, bias = self._share("MLP columns", width), bool(self.config.values.get("mlp_bias"))
        yield f"{prefix}gate_up_proj", layers, self._linear(module, 2 * width, self._hidden, bias)
        yield f"{prefix}down_proj", layers, self._linear(module, self._hidden, width, bias)

    def _experts(self) -> Iterator[Layer]:
        config, layers = self.config, self.config.expert_layers
        full_width = config.size("moe_intermediate_size", "intermediate_size")
        width = self._share("expert columns", full_width)
        chosen = whole(
            "num_experts_per_tok", config.size("num_experts_per_tok", "experts_per_token"), 1, config.experts
        )
        storage = self._storage("mlp.expert") | {"bias": config.model_type == "gpt_oss"}
        yield "router", layers, self._linear(None, config.experts, self._hidden)
        for name, n, k in (("gate_up_proj", 2 * width, self._hidden), ("down_proj", self._hidden, width)):
            yield f"experts.{name}", layers, Grouped.even(n, k, config.experts, self.tokens * chosen, **storage)
        shared = full_width * config.size("n_shared_experts", default=0, least=0)
        if shared := config.size("shared_expert_intermediate_size", default=shared, least=0):
            yield from self._mlp("shared.", "shared_expert", shared, layers)

    def _attention(self, **sizes: Any) -> Attention:
        if self.decodes:
            return Attention(batch=self.tokens, seq_q=1, seq_kv=self.context, dtype=self._half, **sizes)
        return Attention(batch=1, seq_q=self.tokens, seq_kv=self.tokens, causal=True, dtype=self._half, **sizes)

    def _linear(self, module: str | None, n: int, k: int, bias: bool = False) -> Matmul:
        return Matmul(self.tokens, n, k, bias=bias, **self._storage(module))

    def _storage(self, module: str | None) -> dict[str, Any]:
        """Without a module, the layer is one that is never quantised. A checkpoint stores weights as [N, K]."""
        if module is None:
            storage = Storage(self._float)
        else:
            storage = Storage(self.dtype) if self.dtype else self.config.storage(module)
        return storage._asdict() | {"trans_b": True, "out_dtype": self._float.replace("hf32", "fp32")}

    def _share(self, what: str, total: int) -> int:
        if total % self.tp:
            raise InputError(f"tp is {self.tp}, which does not divide the {total} {what}")
        return total // self.tp

    @property
    def _hidden(self) -> int:
        return self.config.size("hidden_size")

    @property
    def _float(self) -> str:
        """The dtype of the activations between layers."""
        return self.dtype if self.dtype and DTYPES[self.dtype].bits >= 16 else self.config.dtype

    @property
    def _half(self) -> str:
        """FlashAttention kernels take 16-bit inputs."""
        return "fp16" if self._float == "fp16" else "bf16"
