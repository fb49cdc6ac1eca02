import itertools

import pytest

from opt_model import Attention, Grouped, InputError, Matmul, load_chip
from opt_model.report.workload import render
from opt_model.workloads.batch import solve_workload
from opt_model.workloads.reading import read_workload
from tests.workloads.files import PROFILE_COLUMNS, call, profile_file

GOOD = call("MatMulV3", "32,64;64,48", "32,48")
NZ = "FRACTAL_NZ"


def only_problem(folder, row):
    workload = read_workload(profile_file(folder, [row]))
    return workload.entries[0].problem


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((False, True), repeat=2)))
def test_transposes_follow_from_the_shapes(tmp_path, trans_a, trans_b):
    row = call("MatMulV2", f"{'7,3' if trans_a else '3,7'};{'5,7' if trans_b else '7,5'}", "3,5")
    assert only_problem(tmp_path, row) == Matmul(3, 5, 7, trans_a=trans_a, trans_b=trans_b)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (call("MatMulV2", "8,64;64,64;64", "8,64"), Matmul(8, 64, 64, trans_b=True, bias=True)),
        (call("BatchMatMulV3", "2,3,4,5;5,6", "2,3,4,6"), Matmul(4, 6, 5, batch_a=6)),
        (call("BatchMatMul", "2,3,4,5;2,1,5,6", "2,3,4,6"), Matmul(4, 6, 5, batch_a=6, batch_b=6)),
        (
            call("MatMul", "3,7;7,5", "3,5", dtypes="FLOAT;FLOAT", out_dtype="FLOAT", hf32="YES"),
            Matmul(3, 5, 7, dtype="hf32"),
        ),
        (  # NZ is [column blocks, row blocks, 16, 16]: 32x96 times (64x96) transposed
            call("MatMul", "6,2,16,16;6,4,16,16", "4,2,16,16", formats=f"{NZ};{NZ}", out_format=NZ),
            Matmul(32, 64, 96, trans_b=True, b_format="nz"),
        ),
        (call("MatMulV2", "5,96;4,6,16,16", "5,60", formats=f"ND;{NZ}"), Matmul(5, 64, 96, b_format="nz")),
        (
            call("QuantBatchMatmulV3", "5,96;2,6,16,32;64;;64;5", "5,64", dtypes="INT8;INT8", formats=f"ND;{NZ}"),
            Matmul(5, 64, 96, dtype="int8", b_format="nz", bias=True),
        ),
        (
            call("WeightQuantBatchMatmulV2", "5,512;512,8;4,64", "5,64", dtypes="DT_BF16;INT32;DT_BF16"),
            Matmul(5, 64, 512, b_dtype="int4", group_size=128),
        ),
        (call("GroupedMatmul", "10,32;4,32,48;;;;;;4", "10,48"), Grouped(48, 32, [3, 3, 2, 2])),
        (
            call("FlashAttentionScore", "96,2,512;96,2,128;96,2,128;;;;2048,2048", "2,8,96,8"),
            Attention(64, batch=2, heads=8, kv_heads=2, seq_q=96, causal=True),
        ),
        (
            call("FlashAttentionScore", "2,96,512;2,96,512;2,96,256", "6144"),
            Attention(128, v_dim=64, batch=2, heads=4, seq_q=96),
        ),
        (
            call("FlashAttentionScore", "2,96,4,64;2,200,1,64;2,200,1,64", "2,4,96,8"),
            Attention(64, batch=2, heads=4, kv_heads=1, seq_q=96, seq_kv=200),
        ),
        (
            call("IncreFlashAttention", "3,8,1,64;3,2,500,64;3,2,500,64", "3,8,1,64"),
            Attention(64, batch=3, heads=8, kv_heads=2, seq_q=1, seq_kv=500),
        ),
    ],
)
def test_each_kind_of_call(tmp_path, row, problem):
    assert only_problem(tmp_path, row) == problem


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (call("MatMul", "320,64;32,48", "64,48"), "contradict"),
        (call("BatchMatMul", "2,4,5;3,5,6", "3,4,6"), "contradict"),
        (call("FlashAttentionScore", "96,2,511;96,2,512;96,2,512", "2,3,96,8"), "contradict"),
        (call("FlashAttentionScore", "96,4,64;96,4,64;96,4,64;;;;;;3;3", "96,4,8"), "not recorded"),
        (call("MatMul", "0,64;64,48", "0,48"), "at least 1"),
        (call("MatMul", "-1,64;64,48", "-1,48"), "not a list of shapes"),
        (call("MatMul", "32,64;64,48", "32,48", us="fast"), "must be a number"),
        (GOOD[:3] + GOOD[4:], "not a list of shapes"),
    ],
)
def test_a_bad_call_is_listed_each_time(tmp_path, row, reason):
    workload = read_workload(profile_file(tmp_path, [row, GOOD, row]))
    assert [(number, reason in why) for number, why in workload.skipped] == [(2, True), (4, True)]
    assert [entry.count for entry in workload.entries] == [1]


def test_equal_calls_are_counted_and_ranked_by_the_time_to_save(tmp_path):
    slow = [
        call(kind, "16,32;32,80", "16,80", us) for kind, us in (("MatMulV2", 50), ("MatMulV3", 60), ("MatMul", 400))
    ]
    other = call("Relu", "4", "4")
    solved = solve_workload(read_workload(profile_file(tmp_path, [GOOD, other, *slow, other])))
    first, second = solved.to_dict()["results"]
    assert (first["count"], first["measured_us"], second["count"]) == (3, 60, 1)
    assert first["saving_us"] == pytest.approx(510 - 3 * first["latency_us"])
    assert "Not modelled: 2 calls of other operators (Relu x2)." in render(solved)


def test_a_profile_from_another_chip_is_pointed_out(tmp_path):
    counters = {"aicore_time(us)": 8, "aic_total_cycles": 8 * 1800 * 20, "cube_utilization(%)": 100 * 20 * 8 / 24 / 10}
    workload = read_workload(profile_file(tmp_path, [[*GOOD, *counters.values()]], [*PROFILE_COLUMNS, *counters]))
    assert "recorded on 24 cores at 1800 MHz" in (text := render(solve_workload(workload))) and "910B2" in text
    assert "Warning" not in render(solve_workload(workload, load_chip("910B2")))


@pytest.mark.parametrize("columns", [5, len(PROFILE_COLUMNS)])
def test_a_profile_without_shapes_says_how_to_record_them(tmp_path, columns):
    row = [1, "aclnnMm", "N/A", 3.5, 0, *["N/A"] * 7]
    with pytest.raises(InputError, match="record_shapes=True"):
        read_workload(profile_file(tmp_path, [row[:columns]], PROFILE_COLUMNS[:columns]))


def test_op_summary_has_other_titles(tmp_path):
    columns = ["Step Id", "Op Name", "OP Type", "Task Duration(us)", *PROFILE_COLUMNS[4:]]
    (entry,) = read_workload(profile_file(tmp_path, [GOOD], columns)).entries
    assert (entry.problem, entry.measured_us) == (Matmul(32, 48, 64), 10)
