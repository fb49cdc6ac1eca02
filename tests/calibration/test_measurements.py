import random

import pytest

from opt_model import InputError, Matmul
from opt_model.calibration import read_measurements
from tests.calibration.synthetic import HEADER, write


def read(tmp_path, rows, header=HEADER):
    return read_measurements([write(tmp_path / "times.csv", rows, header)])


def test_a_stated_tile_is_pinned_without_a_k_split_and_a_tail_only_if_it_is_none(tmp_path):
    header = "batch,m,n,k,dtype,out_dtype,trans_b,format_b,base_m,base_n,l1_k,tail,tuned,duration_us,timing,chip,cores"
    rows = ["4,64,128,256,fp16,fp32,1,NZ,64,128,,none,0,12.5,host_wall,910B3,8", ",64,128,256,bf16,,,,,,,split,,9,,,"]
    full, bare = read(tmp_path, rows, header).usable
    assert full.problem == Matmul(
        64, 128, 256, batch_a=4, batch_b=4, dtype="fp16", out_dtype="fp32", trans_b=True, b_format="nz"
    )
    assert dict(full.pins) == {"base_m": 64, "base_n": 128, "split_k": 1, "tail": "none"}
    assert (full.duration_us, full.timing, full.tuned, full.soc, full.cores) == (12.5, "host_wall", False, "910B3", 8)
    assert (bare.problem, bare.pins, bare.timing, bare.tuned) == (Matmul(64, 128, 256), (), "device", True)


def test_attention_rows_take_the_vendors_layouts(tmp_path):
    header = "op,heads,kv_heads,seq_q,seq_kv,head_dim,v_dim,dtype,causal,duration_us"
    plain, latent = read(
        tmp_path, ["prefill,8,2,64,64,128,,fp16,1,9", "mla_decode,64,1,1,512,576,512,bf16,0,20"], header
    ).usable
    assert (plain.problem.buffer_layout, plain.problem.causal, plain.problem.v_dim) == ("vendor-nd", True, 128)
    assert (latent.problem.buffer_layout, latent.problem.shared_kv) == ("vendor-mla", True)


def test_a_spreadsheets_dialect_reads_the_same(tmp_path):
    (row,) = read(tmp_path, ["", "64;128;256;BFloat16;12,5"], "My runs\nM;N;K;DType;Time (µs)").usable
    assert (row.problem, row.duration_us) == (Matmul(64, 128, 256), 12.5)


def test_columns_are_those_of_a_shape_list(tmp_path):
    (row,) = read(tmp_path, ["64,128,256,bf16,1,warm,9"], "m,n,k,dtype,transpose_b,l2,duration_us").usable
    assert row.problem == Matmul(64, 128, 256, trans_b=True, warm="a,b")
    with pytest.raises(InputError, match="did you mean 'trans_b'"):
        read(tmp_path, ["64,128,256,bf16,1,9"], "m,n,k,dtype,tarns_b,duration_us")


PROFILE = "Name,Type,Duration(us),Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types"
CALL = 'mm,MatMulV3,{},"64,256;256,128",DT_BF16;DT_BF16,ND;ND,"64,128",DT_BF16'


def test_a_profilers_export_gives_each_shapes_median(tmp_path):
    (row,) = read(tmp_path, [CALL.format(time) for time in (90, 7, 8)], PROFILE).usable
    assert (row.problem, row.duration_us) == (Matmul(64, 128, 256), 8)


@pytest.mark.parametrize(
    ("row", "header", "cause"),
    [
        ("1,1,1,bf16,-3", HEADER, "row 2: the time is negative"),
        (CALL.format(-3), PROFILE, "row 2: the time is negative"),
        ("1,1,1,bf16,fast", HEADER, "row 2: duration_us must be a number"),
        ("1,1,1,3", "m,n,k,duration_us", "needs a header row with dtype"),
    ],
)
def test_a_file_is_refused_for_a_bad_time_or_a_missing_column(tmp_path, row, header, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, [row], header)


def test_a_row_without_a_problem_or_a_time_is_skipped(tmp_path):
    readings = read(tmp_path, ["0,1,1,bf16,3", "1,1,1,bf17,3", "1,1,1,,3", "1,1,1,bf16,", "1,1,1,bf16,0"])
    causes = ["m must be at least 1", "did you mean 'bf16'", "dtype is empty", "no time", "no kernel takes 0 us"]
    assert not readings.usable
    for (_, reason), cause in zip(readings.skipped, causes, strict=True):
        assert cause in reason


def test_damaged_cells_are_skipped_or_refused_and_never_crash(tmp_path):
    header = "m,n,k,dtype,duration_us,batch,base_m,cores,timing,tuned,format_b,out_dtype"
    damage = ["", "-1", "1e400", "nan", "9" * 30, "1.5", "é", '"', "\0", "1,2", "int4"]
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        cells = ["64", "64", "64", "bf16", "5", "1", "16", "2", "device", "1", "ND", "fp32"]
        cells[rng.randrange(len(cells))] = rng.choice(damage)
        try:
            readings = read(tmp_path, [",".join(cells)], header)
            outcomes.add((len(readings.usable), len(readings.skipped)))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {(1, 0), (0, 1), "refused"}
