import random

import pytest

from opt_model import Attention, Grouped, InputError, Matmul
from opt_model.workloads.reading import read_workload
from tests.workloads.files import text_file

CLEAN = "name,m,n,k,dtype,trans_b,count\n投影,300,4096,512,bf16,1,2\nhead,16,1000,64,fp32,0,1\n"
EXPECTED = [(Matmul(300, 4096, 512, trans_b=True), 2, "投影"), (Matmul(16, 1000, 64, dtype="fp32"), 1, "head")]


def read(folder, text, **options):
    return read_workload(text_file(folder, text), **options)


def problems(workload):
    assert not workload.skipped
    return [entry.problem for entry in workload.entries]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("300", "300,0"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("name,m,n,k,dtype,trans_b", "Name,M,N,K,DType,Trans B").replace("bf16,1", "BF16,TRUE"),
        CLEAN.replace("\n", "\n\n,,,,,,\n"),
        'Shapes of "my model, 2nd try\n,,\n' + CLEAN,
        "Shapes (M, N, K)\n" + CLEAN,
        CLEAN.replace("300", "300.0").replace("4096", '"4,096"').replace("1000", "1E+03"),
        CLEAN.replace("bf16", "torch.bfloat16").replace("fp32", "torch.float"),
        CLEAN.replace("\n", ",\n") + "# the end\n" + CLEAN.splitlines()[0],
    ],
)
def test_a_list_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    workload = read(tmp_path, text)
    assert [(entry.problem, entry.count, entry.name) for entry in workload.entries] == EXPECTED
    assert not workload.skipped


def test_equal_problems_are_counted_together(tmp_path):
    (entry,) = read(tmp_path, "name,m,n,k,dtype,count\nq,1,2,3,,4\nv,1,2,3,fp16,\n", dtype="half").entries
    assert (entry.problem.dtype, entry.count, entry.names, entry.rows) == ("fp16", 5, ("q", "v"), (2, 3))


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("0;2;3", "m must be at least 1"),
        ("1.5;2;3", "m must be a whole number"),
        ("4.000;2;3", "two readings"),
        ("1;2", "k is empty"),
        ("1;2;3;bf61", "did you mean 'bf16'"),
        ("1;2;3;bf16;4", "5 cells under 4 titles"),
        ("1e999;2;3", "over the limit"),
    ],
)
def test_a_bad_row_is_listed_by_its_line_and_the_rest_go_on(tmp_path, row, reason):
    workload = read(tmp_path, f"title\nm;n;k;dtype\n\n{row}\n4;5;6\n")
    ((number, why),) = workload.skipped
    assert number == 4 and reason in why
    assert [entry.problem for entry in workload.entries] == [Matmul(4, 5, 6)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header row"),
        ("m,n,k\n", "no rows"),
        ("m,n\n1,2\n", "m, n and k"),
        ("head_dim,mask,win_left,win_right\n64,none,0,0\n", "mask is none"),
        ("m,n,k,K\n1,2,3,4\n", "two columns give k"),
        ("m,n,k,dtpye\n1,2,3,fp32\n", "did you mean 'dtype'"),
        ('m,n,k,name\n1,2,3,"open\n4,5,6,b\n', "row 2 is never closed"),
        ("m,n,k\nx,2,3\n", "row 2: m must be a number"),
        ("m,n,k\n" + "1" * (1 << 20), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_used_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_row_of_totals_is_no_shape(tmp_path):
    workload = read(tmp_path, CLEAN + "Total,316,5096,576,,1,3\n")
    assert len(workload.entries) == 2 and "totals" in workload.skipped[0].reason


def test_the_vendors_attention_columns(tmp_path):
    text = (
        "batch,heads_q,heads_kv,seq_q,seq_kv,d_qk,d_v,dtype,mask,layout,layout_kv,win_left,win_right,seq_q_list,seq_kv_list\n"
        "2,16,4,128,512,192,128,fp16,window,BSND,BSND,127,0,,\n"
        "3,6,2,90,90,128,128,bf16,causal,TND,TND,,,10 50 90,10 50 90\n"
        "3,1,1,1,80,64,64,bf16,none,TND,PA_BNBD,,,,70 80 30\n"
    )
    assert problems(read(tmp_path, text)) == [
        Attention(192, v_dim=128, batch=2, heads=16, kv_heads=4, seq_q=128, seq_kv=512, dtype="fp16", window=(127, 0)),
        Attention(128, heads=6, kv_heads=2, seq_q=[10, 40, 40], seq_kv=[10, 40, 40], causal=True),
        Attention(64, heads=1, seq_q=1, seq_kv=[70, 80, 30]),
    ]


def test_one_file_may_mix_operators(tmp_path):
    text = 'm,n,k,batch,rows,head_dim,seq_kv\n1,2,3,4,,,\n,64,32,,5 0 7,,\n,,,,,64,"[128,256]"\n,,,2,,64,"4,096"\n'
    assert problems(read(tmp_path, text)) == [
        Matmul(1, 2, 3, batch_a=4, batch_b=4),
        Grouped(64, 32, [5, 0, 7]),
        Attention(64, seq_kv=[128, 256]),
        Attention(64, batch=2, seq_kv=4096),
    ]


def test_lengths_with_two_readings_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="two readings"):
        read(tmp_path, 'head_dim,seq_kv\n64,"128,256"\n')


def test_damaged_lists_give_a_workload_or_an_input_error(tmp_path):
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        text = list(CLEAN)
        for _ in range(rng.randint(1, 4)):
            text[rng.randrange(len(text))] = rng.choice([*',;"\n\0-.e9 ²٣', "", "1e400", "9" * 50])
        try:
            outcomes.add(bool(read(tmp_path, "".join(text)).entries))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
