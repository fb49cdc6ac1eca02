import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from ortools.sat.python import cp_model

from opt_model import Attention, Grouped, InputError, Matmul, load_chip, solve
from opt_model.dtypes import DTYPES
from opt_model.report.exports import export_result, structs
from opt_model.report.exports.writing import export_table
from opt_model.workloads.batch import solve_workload
from opt_model.workloads.workload import Entry, Workload

needs_compiler = pytest.mark.skipif(shutil.which("g++") is None, reason="needs g++")
NAMES = ["*/ x", '"; #error \\', "??/", "投影\nint x;", "=1+1 /*", "\u202e"]
MATMULS = [
    Matmul(2304, 2048, 512),
    Matmul(64, 64, 65536, dtype="fp16", trans_b=True),
    Matmul(1226, 1557, 200, dtype="hf32", bias=True),
    Matmul(4, 9000, 700, dtype="fp32", trans_a=True),
    Matmul(16, 16, 16, batch_a=2048, batch_b=2048),
    Matmul(1, 4, 976, batch_a=2400, batch_b=2400),
    Matmul(300, 200, 256, batch_a=8),
    Matmul(2048, 2048, 2048, batch_b=2),
    Matmul(500, 500, 500, batch_a=3, batch_b=3),
    Matmul(20000, 9000, 8192),
]
INT8 = Matmul(1000, 3000, 520, dtype="int8", bias=True)


def compiled_output(folder, header, body, before=""):
    (folder / "plans.h").write_text(header, encoding="utf-8")
    source = f'#include <iostream>\n{before}\n#include "plans.h"\n#include "plans.h"\nint main() {{\n{body}\n}}\n'
    (folder / "main.cpp").write_text(source)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    built = subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return subprocess.check_output(folder / "main").decode()


def shape_of(problem):
    """The shape as a user would write it, leaving out what follows."""
    flags = ", ".join(str(flag).lower() for flag in (problem.trans_a, problem.trans_b, problem.bias))
    return (
        f'{{{problem.m}, {problem.n}, {problem.k}, {problem.batch_a}, {problem.batch_b}, "{problem.dtype}", {flags}}}'
    )


@needs_compiler
def test_the_compiled_header_returns_every_plan_and_name(tmp_path):
    others = [Grouped(64, 96, [2, 2, 1]), Grouped(64, 96, [5, 0, 0]), Attention(64, heads=2, seq_q=[30, 500])]
    names = (NAMES * 3)[: len(MATMULS) + len(others)]
    entries = tuple(Entry(problem, 1, (name,)) for problem, name in zip(MATMULS + others, names, strict=True))
    results = solve_workload(Workload(entries)).results
    body = [
        "using namespace tileproof;",
        "static_assert(find_matmul({2304, 2048, 513}) == nullptr && find_matmul({2304, 2048, 512})->base_m > 0);",
        'MatmulShape even{5, 64, 96}; even.experts = 3; auto uneven = even; uneven.uneven_rows = "5,0,0";',
        "AttentionShape call; call.head_dim = 64; call.batch = call.heads = 2; call.seq_q = call.seq_kv = 500;",
        'call.ragged_seq_q = call.ragged_seq_kv = "30,500";',
    ]
    look_ups = [f"find_matmul({shape})" for shape in (*map(shape_of, MATMULS), "even", "uneven")] + [
        "find_attention(call)"
    ]
    expected = ""
    for look_up, solved in zip(look_ups, results, strict=True):
        fields = asdict(solved.result.plan) | {"cycles": solved.result.cycles, "name": solved.entry.name}
        body += [f"std::cout << {look_up}->{name} << ' ';" for name in fields]
        expected += "".join(f"{value} " for value in fields.values())
    assert compiled_output(tmp_path, export_table(results, "header"), "\n".join(body)) == expected


@pytest.mark.parametrize("chip", [load_chip("950PR"), load_chip("910B")], ids=lambda chip: chip.name)
def test_catlass_tiles_pass_its_compile_time_rules(chip):
    for problem in [*MATMULS, INT8, Grouped(512, 512, [300, 7])]:
        result, text = export_result(problem, chip, "catlass")
        l1, l0 = (
            [int(n) for n in re.findall(r"\d+", re.search(f"{name}TileShape = (.*)", text)[1])] for name in ("L1", "L0")
        )
        unit_flag, hf32, l0c, _, l1a, l1b, l0a, l0b = re.search(r"MmadPingpong<ArchTag, (.*)>", text)[1].split(", ")
        l0c, l1a, l1b, l0a, l0b, size = *map(int, (l0c, l1a, l1b, l0a, l0b)), DTYPES[problem.dtype].bits // 8
        assert l1[:2] == l0[:2] == [result.plan.base_m, result.plan.base_n] and l0[2] <= l1[2]
        assert (l1[0] * l1a + l1[1] * l1b) * l1[2] * size + 4 * l1[1] * problem.bias <= chip.l1_bytes
        assert l0[0] * l0[2] * size * l0a <= chip.l0a_bytes and l0[1] * l0[2] * size * l0b <= chip.l0b_bytes
        assert 4 * l0[0] * l0[1] * l0c <= chip.l0c_bytes and 4 * l0[1] * problem.bias <= chip.bias_table_bytes
        assert unit_flag == "false" or (l0c == 1 and problem.dtype != "int8")
        assert (hf32 == "true") == (problem.dtype == "hf32")
        assert max(l1a + l1b, l0a + l0b) <= 8 - problem.bias
        assert all(extent * size % 32 == 0 for extent in l1 + l0)
        assert (result.plan.branch, result.plan.tail, result.plan.resident) == ("asw", "none", "none")


CATLASS_NAMES = """
namespace tla { template <int V> struct Int { static constexpr int v = V; };
                template <class M, class N, class K> struct Shape { static constexpr int m = M::v, k = K::v; }; }
namespace Catlass { namespace Arch { struct Ascend950; } namespace Gemm {
    template <class, bool, bool, int, bool, int, int, int, int> struct MmadPingpong;
    namespace Block { template <int, int> struct GemmIdentityBlockSwizzle; } } }
"""


@needs_compiler
def test_the_catlass_table_launches_each_shapes_kernel(tmp_path):
    results = solve_workload([*MATMULS[:4], Attention(64)], target="catlass").results
    show = "[](auto kernel, int cores) { using L1 = typename decltype(kernel)::L1TileShape; std::cout << L1::m << ' ' << L1::k << ' ' << cores << ';'; }"  # noqa: E501
    body = "".join(f"tileproof::dispatch({shape_of(problem)}, {show});" for problem in [*MATMULS[:4], Matmul(1, 2, 3)])
    text = export_table(results, "catlass")
    expected = "".join(
        f"{plan.base_m} {plan.l1_k} {plan.cores_used};" for plan in (each.result.plan for each in results[:4])
    )
    assert compiled_output(tmp_path, text, body, CATLASS_NAMES) == expected
    assert "Left out: attention" in text


def members(names):
    return "".join(f"unsigned {name};" for name in names.split())


# The fields of the vendor's structs that a tiling needs.
TCUBE = members(
    "usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 stepM stepN"
)
TCUBE += members("isBias iterateOrder stepKa stepKb dbL0A dbL0B dbL0C")
TAIL = members("mTailCnt nTailCnt mBaseTailSplitCnt nBaseTailSplitCnt mTailMain nTailMain mmadParam")
BASIC = members("usedCoreNum m n k mL1 nL1 kL1 baseM baseN baseK skSingleCoreK l1BufferNum l0cDB ubDB") + TAIL
BATCH_DIMS = members(" ".join(f"{name}BatchDim{axis}" for name in "abc" for axis in ("All", 0, 1, 2, 3)))
VENDOR_STRUCTS = {
    "TCubeTiling": TCUBE,
    "MatMulV3BasicTilingData": BASIC,
    "BatchMatMulV3BasicTilingData": "MatMulV3BasicTilingData matMulTilingData; unsigned batchDimAll;",
    "BatchMatMulV3IterBatchBasicTilingData": members("m n k b iterBatchL1 iterBatchL0 mmadParam baseM baseN baseK"),
    "BatchMatMulV3MergeBatchBasicTilingData": members("m n k b batchAL1 batchBL1 batchL0 kL1 baseK mmadParam"),
    "MatMulV3TilingData": "TCubeTiling tCubeTiling; unsigned aswWindowLen;" + TAIL,
    "BatchMatMulV3TilingData": "MatMulV3TilingData matMulTilingData;" + BATCH_DIMS,
}


@needs_compiler
@pytest.mark.parametrize("format", ["tcube", "arch35"])
def test_struct_tables_compile_against_the_vendors_field_names(tmp_path, format):
    results = solve_workload(MATMULS, target=format).results
    text = export_table(results, format)
    types = re.search(r"template <(.*), class Launch>", text)[1].replace("class ", "")
    show = "[](auto, int cores, auto...) { std::cout << cores << ' '; }"
    body = "".join(f"tileproof::dispatch<{types}>({shape_of(problem)}, {show});" for problem in MATMULS)
    declared = "".join(f"struct {name} {{ {fields} }};" for name, fields in VENDOR_STRUCTS.items())
    assert compiled_output(tmp_path, text, body, declared).split() == [
        str(each.result.plan.cores_used) for each in results
    ]


def test_tcube_fields_fit_the_high_level_apis_rules():
    chip = load_chip("910B")
    for problem in [*MATMULS, INT8]:
        result, text = export_result(problem, chip, "tcube")
        t = SimpleNamespace(**{name: int(value) for name, value in re.findall(r"tiling\.(\w+) = (\d+);", text)})
        size = DTYPES[problem.dtype].bits // 8
        assert t.stepKa * t.baseK == result.plan.l1_k and t.depthA1 // (t.stepM * t.stepKa) in (1, 2)
        assert (t.depthA1 * t.baseM + t.depthB1 * t.baseN) * t.baseK * size <= chip.l1_bytes
        assert t.M * t.N * (problem.batch if result.plan.fold == "none" else 1) == problem.batch * problem.m * problem.n


@pytest.mark.parametrize(
    ("problem", "fix", "key", "fields"),
    [  # The keys are those that the vendor's tiling tests expect for such calls.
        (Matmul(4096, 1280, 8192, trans_b=True), {"split_k": 2, "output": "direct"}, 4162, {"skSingleCoreK": 4096}),
        (Matmul(4, 32000, 8192, trans_b=True), {"resident": "a"}, 65602, {"mL1": 16}),
        (MATMULS[4], {"branch": "iter_batch", "batch_l1": 8}, 257, {"b": 2048, "iterBatchL1": 8}),
        (Matmul(1, 4, 976, batch_a=2400, batch_b=2400, trans_b=True), {"branch": "merge_batch"}, 833, {"k": 976}),
        (
            MATMULS[0],
            {"base_m": 256, "base_n": 256, "tail_m": 64, "tail_n": 256, "output": "direct", "resident": "none"},
            2,
            {"mTailCnt": 4, "nTailCnt": 1},
        ),
    ],
)
def test_arch35_keys_and_fields(problem, fix, key, fields):
    struct = structs.arch35(solve(problem, fix=fix, target="arch35"))
    assert struct.tiling_key == key and fields.items() <= struct.fields.items()


@pytest.mark.parametrize(
    ("target", "fix", "constraint"),
    [
        ("catlass", {"tail": "split"}, "catlass_tail"),
        ("catlass", {"branch": "stream_k"}, "catlass_branch"),
        ("tcube", {"base_k": 48, "l1_k": 64}, "tcube_step_k"),
        ("arch35", {"l1_buffers": 3}, "arch35_l1_buffers"),
        ("arch35", {"base_m": 128, "band": 2}, "arch35_band"),
        ("arch35", {"base_m": 256, "base_n": 256, "tail_m": 192}, "arch35_tail_m"),
        ("triton", {"base_m": 48}, "triton_base_m_power_of_two"),
    ],
)
def test_a_plan_beyond_the_target_is_a_named_conflict(target, fix, constraint):
    assert solve(MATMULS[0], fix=fix).status == "optimal"
    assert constraint in [violation.name for violation in solve(MATMULS[0], fix=fix, target=target).conflict]


def test_a_target_takes_only_a_fold_that_copies_nothing():
    assert solve(MATMULS[6], fix={"fold": "m"}, target="tcube").status == "optimal"
    assert [each.name for each in solve(MATMULS[7], fix={"fold": "n"}, target="tcube").conflict] == ["tcube_fold"]


def test_an_export_shows_what_its_target_loses():
    result, text = export_result(MATMULS[1], load_chip(), "catlass")
    loss = result.cycles / solve(MATMULS[1]).cycles - 1
    assert loss > 0 and f"a loss of {loss:.1%}" in text


@pytest.mark.parametrize(
    ("problem", "chip", "format", "target", "cause"),
    [
        (MATMULS[0], "910B", "arch35", None, "not a 950"),
        (Matmul(8, 64, 64, b_dtype="int4"), "950", "catlass", None, "narrower"),
        (Attention(64), "950", "tcube", None, "for matmuls"),
        (MATMULS[0], "950", "tcube", "catlass", "implies"),
        (MATMULS[0], "950", "cutlass", None, "did you mean 'catlass'"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(problem, chip, format, target, cause):
    with pytest.raises(InputError, match=cause):
        export_result(problem, load_chip(chip), format, target=target)


def test_plans_solved_without_the_target_are_not_exported_for_it():
    with pytest.raises(InputError, match="target='catlass'"):
        export_table(solve_workload(MATMULS[:1]).results, "catlass")


@pytest.mark.parametrize("problem", [MATMULS[0], Attention(64, heads=2, seq_q=512)], ids=lambda each: each.operator)
def test_triton_configs_are_the_top_list(problem, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace(Config=dict))
    exec(export_result(problem, load_chip(), "triton", top=3)[1], names := {})
    tiles = [tuple(getattr(each.plan, name) for name in problem.tile_fields) for each in solve(problem, top=3).top]
    assert [(config["BLOCK_M"], config["BLOCK_N"]) for config in names["configs"]] == tiles


def test_the_exported_cpsat_model_has_the_same_optimum():
    result, text = export_result(Matmul(100, 70, 90), load_chip(cores=4), "cpsat")
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    assert model.proto.parse_text_format(text)
    solver.parameters.parse_text_format("num_workers: 1 search_branching: FIXED_SEARCH linearization_level: 0")
    assert solver.solve(model) == cp_model.OPTIMAL and round(solver.objective_value) == result.cycles
