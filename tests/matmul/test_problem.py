"""Defaults, and bad input from Python."""

import numpy as np
import pytest

from opt_model import Grouped, InputError, Matmul, solve

SMALL = Matmul(64, 64, 64)

BAD = [
    (lambda: Matmul(0, 8, 8), "m must be at least 1, not 0"),
    (lambda: Matmul(8, 1.5, 8), "n must be a whole number, not 1.5"),
    (lambda: Matmul(8, 8, "8"), "k must be a whole number"),
    (lambda: Matmul(True, 8, 8), "m must be a whole number"),
    (lambda: Matmul(2**31, 8, 8), "over the limit of 2,147,483,647"),
    (lambda: Matmul(2**30, 2**30, 2**30), "over the limit of 2\\^60"),
    (lambda: Matmul(8, 8, 8, batch_a=2, batch_b=3), "batches of 2 and 3 do not broadcast"),
    (lambda: Matmul(8, 8, 8, dtype="bf61"), "unknown dtype 'bf61'; did you mean 'bf16'"),
    (lambda: Matmul(8, 8, 8, dtype="int4"), "for weights only"),
    (lambda: Matmul(8, 8, 8, out_dtype="int32"), "int32 needs int8"),
    (lambda: Matmul(8, 8, 8, trans_b="false"), "trans_b must be true or false"),
    (lambda: Matmul(8, 8, 8, b_dtype="fp32"), "no kernel multiplies bf16 by fp32"),
    (lambda: Matmul(8, 8, 8, dtype="fp32", b_dtype="int8"), "no kernel multiplies fp32 by int8"),
    (lambda: Matmul(8, 8, 8, group_size=128), "group_size is for quantised weights"),
    (lambda: Matmul(8, 8, 8, b_dtype="int4", group_size=48), "multiple of 32"),
    (lambda: Matmul(8, 8, 8, b_dtype="int4", group_size=0), "group_size must be at least 1"),
    (lambda: Matmul(8, 8, 8, dtype="mxfp8", group_size=64), "always has a group_size of 32"),
    (lambda: Matmul(8, 8, 8, b_format="zn"), "unknown b_format"),
    (lambda: Matmul(8, 32, 24, b_format="nz"), "cannot be stored as NZ: K = 24 .* 16; pad it to 32"),
    (lambda: Matmul(8, 48, 32, b_format="nz", dtype="int8"), "cannot be stored as NZ: N = 48 .* 32"),
    (lambda: Matmul(8, 16, 32, b_format="nz", b_dtype="int4", trans_b=True), "cannot be stored as NZ: K = 32 .* 64"),
    (lambda: Matmul(8, 8, 8, warm="c"), "unknown warm operand 'c'"),
    (lambda: Matmul(8, 8, 8, warm=True), "warm must name operands"),
    (lambda: Grouped(8, 8, [4, -1]), "row count of expert 1 must be at least 0"),
    (lambda: Grouped(8, 8, [0, 0]), "sum of rows must be at least 1"),
    (lambda: Grouped(8, 8, []), "number of experts"),
    (lambda: Grouped(8, 8, "4,4"), "rows must be a list"),
    (lambda: Grouped(8, 8, [1] * 4097), "over the limit of 4,096"),
    (lambda: Grouped.even(8, 8, experts=0, tokens=8), "experts must be at least 1"),
    (lambda: solve(Matmul(8, 8, 8, dtype="fp8"), "910B"), "910B2 .*fp8"),
    (lambda: solve(Matmul(8, 8, 8, b_dtype="mxfp4"), "910B"), "910B2 has no mxfp4"),
    (lambda: solve(SMALL, "950RP"), "unknown chip"),
    (lambda: solve((64, 64, 64)), "solve takes a Matmul"),
    (lambda: solve(SMALL, fix={"basem": 16}), "did you mean 'base_m'"),
    (lambda: solve(SMALL, fix={"branch": "streamk"}), "did you mean 'stream_k'"),
    (lambda: solve(SMALL, fix={"base_m": 0}), "base_m must be at least 1"),
    (lambda: solve(SMALL, fix={"base_m": 16.5}), "base_m must be a whole number"),
    (lambda: solve(SMALL, top=0), "top must be at least 1"),
    (lambda: solve(SMALL, time_limit=-1), "time_limit"),
    (lambda: solve(SMALL, time_limit=float("nan")), "time_limit"),
]


@pytest.mark.parametrize(("call", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_output_dtype_follows_the_input():
    expected = {"fp16": "fp16", "bf16": "bf16", "fp32": "fp32", "hf32": "fp32"}
    expected |= dict.fromkeys(("int8", "fp8", "mxfp8", "mxfp4"), "bf16")
    assert {dtype: Matmul(8, 8, 8, dtype=dtype).out_dtype for dtype in expected} == expected


def test_other_spellings_give_the_same_problem():
    assert Matmul(np.int64(8), 8, 8, dtype="BF16", warm="b,a") == Matmul(8, 8, 8, warm=["a", "b"])
    assert Grouped(8, 8, np.array([3, 2, 2])) == Grouped.even(8, 8, experts=3, tokens=7)


@pytest.mark.parametrize("problem", [Matmul(8, 64, 64, b_dtype="int4", warm="a"), Grouped(8, 8, [3, 0], bias=True)])
def test_the_dictionary_holds_the_constructors_arguments(problem):
    assert type(problem)(**problem.to_dict()) == problem
