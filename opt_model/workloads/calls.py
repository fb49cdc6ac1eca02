"""From the tensors of one profiled call to its problem. A profile records shapes, but no attributes."""

import re
from collections.abc import Callable, Sequence
from itertools import product, zip_longest
from math import prod
from typing import Any, NamedTuple

from opt_model.attention.problem import Attention
from opt_model.dtypes import DTYPES
from opt_model.errors import InputError, shown
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.problem import Problem
from opt_model.workloads.table import dtype_name

Shape = tuple[int, ...]
Reading = tuple[Problem, list[str]]  # with what had to be assumed

_CONTRADICT = "the shapes contradict each other"


class Tensor(NamedTuple):
    shape: Shape = ()  # empty for an optional input that was not given
    dtype: str = ""
    nz: bool = False


class Call(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    hf32: bool

    def input(self, place: int) -> Tensor:
        return self.inputs[place] if place < len(self.inputs) else Tensor()


def tensors(shapes: str, dtypes: str, formats: str) -> list[Tensor]:
    """The tensors in three cells such as `"32,64;64"`, `FLOAT;FLOAT` and `ND;ND`."""
    found = []
    for shape, dtype, layout in zip_longest(*(cell.strip('" ').split(";") for cell in (shapes, dtypes, formats))):
        sizes = [size.strip() for size in shape.split(",")] if shape and shape.strip() else []
        if len(sizes) > 10 or not all(re.fullmatch(r"\d{1,18}", size) for size in sizes):
            raise InputError(f"{shown(shapes)} is not a list of shapes")
        found.append(Tensor(tuple(map(int, sizes)), dtype or "", "NZ" in (layout or "").upper()))
    return found


class _Side(NamedTuple):
    """One axis of a matrix. NZ stores it rounded up to whole fractals, which hides up to `unit - 1` of it."""

    size: int
    unit: int = 1


class _Matrix(NamedTuple):
    batch: Shape
    rows: _Side
    columns: _Side

    @classmethod
    def of(cls, tensor: Tensor, packed: int = 1) -> "_Matrix":
        shape = tensor.shape
        if tensor.nz and len(shape) >= 4:
            *batch, column_blocks, row_blocks, height, width = shape
            width *= packed
            return cls(tuple(batch), _Side(row_blocks * height, height), _Side(column_blocks * width, width))
        if len(shape) < 2:
            raise InputError(f"a matmul's operands and output need two axes each, and one is {list(shape)}")
        return cls(shape[:-2], _Side(shape[-2]), _Side(shape[-1] * packed))

    def sides(self, transposed: bool) -> tuple[_Side, _Side]:
        return (self.columns, self.rows) if transposed else (self.rows, self.columns)


def _common(*sides: _Side) -> int | None:
    """The largest size that each side could be storing."""
    size = min(side.size for side in sides)
    return size if all(size > side.size - side.unit for side in sides) else None


def _product(call: Call, bias_place: int) -> tuple[tuple[Shape, ...], tuple[int, int, int], dict[str, Any], list[str]]:
    """The batch axes of A, B and C; M, N and K; how the operands are stored; and what was assumed."""
    first, second, out = call.input(0), call.input(1), call.outputs[0]
    dtype, b_dtype = dtype_name(first.dtype), dtype_name(second.dtype)
    packed = 8 if b_dtype == "int32" else 1  # PyTorch has no int4, so eight weights travel in an int32
    b_dtype = "int4" if packed > 1 else b_dtype
    a, b, c = _Matrix.of(first), _Matrix.of(second, packed), _Matrix.of(out)
    readings = {}
    for trans_a, trans_b in product((False, True), repeat=2):
        (a_m, a_k), (b_k, b_n) = a.sides(trans_a), b.sides(trans_b)
        m, n, k = _common(a_m, c.rows), _common(b_n, c.columns), _common(a_k, b_k)
        if m is not None and n is not None and k is not None:
            readings[trans_a, trans_b] = (m, b_n.size, b_k.size) if second.nz else (m, n, k)
    if not readings:
        raise InputError(f"{_CONTRADICT}: {list(first.shape)} x {list(second.shape)} cannot give {list(out.shape)}")
    given_bias = call.input(bias_place).shape
    bias = bool(given_bias) and _common(_Side(given_bias[-1]), c.columns) is not None and set(given_bias[:-1]) <= {1}
    # A call with a bias is a linear layer's forward pass, whose weight is [N, K].
    trans_a, trans_b = min(readings, key=lambda pair: (pair[0], pair[1] != bias))
    assumed = [
        f"{name} is square, and is taken as {'' if chosen else 'not '}transposed"
        for place, (name, chosen) in enumerate((("A", trans_a), ("B", trans_b)))
        if len({pair[place] for pair in readings}) > 1
    ]
    assumed += ["A or C is stored as NZ, which pads it; both are costed as ND"] * (first.nz or out.nz)
    if dtype == "fp32" and call.hf32:
        dtype = b_dtype = "hf32"
    if dtype == "fp8" and any("E8M0" in tensor.dtype.upper() and tensor.shape for tensor in call.inputs):
        dtype, b_dtype = "mxfp8", b_dtype.replace("fp8", "mxfp8")
    storage = {"dtype": dtype, "b_dtype": b_dtype, "out_dtype": dtype_name(out.dtype), "bias": bias}
    storage |= {"trans_a": trans_a, "trans_b": trans_b, "b_format": "nz" if second.nz else "nd"}
    return (a.batch, b.batch, c.batch), readings[trans_a, trans_b], storage, assumed


def _matmul(call: Call, bias_place: int = 2, scale_place: int | None = None) -> Reading:
    (batch_a, batch_b, batch_c), (m, n, k), storage, assumed = _product(call, bias_place)
    axes = zip_longest(batch_a[::-1], batch_b[::-1], batch_c[::-1], fillvalue=1)
    if any(c != max(a, b) or min(a, b) not in (1, c) for a, b, c in axes):
        raise InputError(f"{_CONTRADICT}: batches {batch_a} and {batch_b} cannot give {batch_c}")
    batches = [prod(batch_a), prod(batch_b)]
    if not set(batches) <= {1, prod(batch_c)}:
        batches = [prod(batch_c)] * 2
        assumed.append("an operand is broadcast over some batch axes only, and is costed as if it were not")
    if scale_place is not None and not DTYPES[storage["b_dtype"]].scale_group:
        groups = prod(call.input(scale_place).shape) // max(1, n)
        storage["group_size"] = -(-k // (32 * groups)) * 32 if groups > 1 else None
    return Matmul(m, n, k, batch_a=batches[0], batch_b=batches[1], **storage), assumed


def _grouped(call: Call) -> Reading:
    (batch_a, experts, batch_c), (m, n, k), storage, assumed = _product(call, 2)
    if batch_a or batch_c or len(experts) != 1:
        raise InputError("a GroupedMatmul is read only with one [experts, K, N] weight and groups along M")
    storage["bias"] = call.input(2).shape == (experts[0], n)
    assumed.append("the rows of each expert are not recorded, and are spread evenly")
    return Grouped.even(n, k, experts[0], m, **storage), assumed


def _attention(call: Call, query: Shape, key: Shape, value: Shape, mask_place: int, assumed: list[str]) -> Reading:
    """From shapes that are already [batch, heads, sequence, width]."""
    if key[:3] != value[:3] or (query[0], query[3]) != (key[0], key[3]):
        raise InputError(_contradiction(call))
    masked = bool(call.input(mask_place).shape) and query[2] > 1
    problem = Attention(
        head_dim=query[3],
        v_dim=value[3],
        batch=query[0],
        heads=query[1],
        kv_heads=key[1],
        seq_q=query[2],
        seq_kv=key[2],
        causal=masked,
        dtype=dtype_name(call.input(0).dtype),
        kv_dtype=dtype_name(call.input(1).dtype),
    )
    return problem, assumed + ["the mask's values are not recorded, and it is taken as causal"] * masked


def _contradiction(call: Call) -> str:
    query, key, value = (list(call.input(place).shape) for place in range(3))
    return f"{_CONTRADICT}: Q {query}, K {key}, V {value}, output {list(call.outputs[0].shape)}"


def _training_attention(call: Call) -> Reading:
    """FlashAttentionScore. Its first output, the softmax maximum, is [batch, heads, sequence, 8] in any layout."""
    query, key, value = shapes = [call.input(place).shape for place in range(3)]
    statistics = call.outputs[0].shape
    if {len(shape) for shape in shapes} not in ({3}, {4}) or not statistics or 0 in query + key + value:
        raise InputError(_contradiction(call))
    if len(statistics) == 3:  # TND: all sequences packed into one axis
        if prod(call.input(8).shape) > 1 or len(query) != 3:
            raise InputError("the lengths of a packed (TND) batch are not recorded; give them in a shape list")
        query, key, value = ((1, heads, tokens, width) for tokens, heads, width in shapes)
        return _attention(call, query, key, value, 6, [])
    # Where batch, heads and sequence stand: BNSD and BSND, or BSH and SBH, whose last axis holds all heads.
    orders = [(0, 1, 2), (0, 2, 1)] if len(query) == 4 else [(0, None, 1), (1, None, 0)]
    for batch, heads, sequence in sorted(orders, key=lambda order: -query[order[2]]):
        count = prod(statistics) // (8 * query[batch] * query[sequence]) if heads is None else query[heads]
        wanted = (query[batch], count, query[sequence], 8)
        if statistics not in (wanted, (prod(wanted),)) or count == 0:  # old releases record it flat
            continue
        if heads is not None:
            query, key, value = ((shape[batch], shape[heads], shape[sequence], shape[3]) for shape in shapes)
            return _attention(call, query, key, value, 6, [])
        width = query[2] // count
        if query[2] % count or key[2] % width or value[2] % (key[2] // width):
            break
        counts = (count, key[2] // width, key[2] // width)
        query, key, value = ((s[batch], n, s[sequence], s[2] // n) for s, n in zip(shapes, counts, strict=True))
        return _attention(call, query, key, value, 6, [])
    raise InputError(_contradiction(call))


def _inference_attention(call: Call) -> Reading:
    shapes = [call.input(place).shape for place in range(3)]
    if {len(shape) for shape in shapes} != {4} or any(t.shape for t in call.inputs[5:] if "INT" in t.dtype.upper()):
        raise InputError("this call's sequence lengths or heads are not recorded; give it in a shape list")
    if shapes[1][1] > shapes[1][2]:
        shapes = [(batch, heads, sequence, width) for batch, sequence, heads, width in shapes]
    query, key, value = shapes
    return _attention(call, query, key, value, 4, ["the longer of K's middle axes is taken as the sequence"])


# By operator type, in lower case. The places are those of the inputs in CANN's operator definitions.
READERS: dict[str, Callable[[Call], Reading]] = {
    **{f"{kind}{version}": _matmul for kind in ("matmul", "batchmatmul") for version in ("", "v2", "v3")},
    "quantbatchmatmulv3": lambda call: _matmul(call, bias_place=4),
    "weightquantbatchmatmulv2": lambda call: _matmul(call, bias_place=6, scale_place=2),
    "groupedmatmul": _grouped,
    "flashattentionscore": _training_attention,
    "promptflashattention": _inference_attention,
    "increflashattention": _inference_attention,
    "fusedinferattentionscore": _inference_attention,
}
