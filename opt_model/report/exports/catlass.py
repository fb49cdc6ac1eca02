"""`catlass`: the tile shapes, dispatch policy and swizzle of its ping-pong matmul."""

from collections import defaultdict
from collections.abc import Sequence

from opt_model.report.exports import cpp
from opt_model.report.exports.launch import launch_remarks, launched
from opt_model.report.exports.remarks import other_fields, summary
from opt_model.result import Result
from opt_model.workloads.batch import Solved

_WRITTEN = ("base_m", "base_n", "base_k", "l1_k", "l1_buffers", "l0_buffers", "l0c_buffers", "band", "cores_used")


def snippet(solved: Solved) -> list[str]:
    return [*_remarks(solved), *_aliases(solved.result)]


def table(results: Sequence[Solved]) -> list[str]:
    results = cpp.in_key_order(results)
    time_us: dict[tuple[str, ...], float] = defaultdict(float)
    for solved in results:
        time_us[_aliases(solved.result)] += solved.total_us or 0
    # Numbered as `tileproof kernels` numbers them: the one that takes the most time first.
    kernels = {aliases: number for number, aliases in enumerate(sorted(time_us, key=lambda each: -time_us[each]))}
    cases = []
    for index, solved in enumerate(results):
        number = kernels[_aliases(solved.result)]
        cases += [
            *_remarks(solved),
            f"case {index}: launch(Kernel{number}{{}}, {solved.result.plan.cores_used}); return true;",
        ]
    structs = [[f"struct Kernel{number} {{", *cpp.indented(aliases), "};", ""] for aliases, number in kernels.items()]
    return [
        "// Include this after catlass's own headers.",
        "using namespace Catlass;",
        *["using tla::Int;", "using tla::Shape;"] * (results[0].result.chip.family == "950"),
        "",
        *(line for struct in structs for line in struct),
        *cpp.look_up("matmul", results),
        "",
        "// Calls launch(kernel, cores) with the shape's kernel. Returns false if the shape was not in the workload.",
        "template <class Launch>",
        "bool dispatch(const MatmulShape& shape, Launch&& launch) {",
        "    switch (matmul_index(shape)) {",
        *cpp.indented([*cases, "default: return false;"]),
        "    }",
        "}",
    ]


def _remarks(solved: Solved) -> list[str]:
    result = solved.result
    lines = [*summary(solved), *launch_remarks(result), f"Implied by the template: {other_fields(result, _WRITTEN)}"]
    if result.plan.l0c_buffers == 1 and not _uses_unit_flag(result):
        lines.append("int8 has no unit flag, so each tile's output stalls the Cube for longer than predicted.")
    return [cpp.comment(line) for line in lines]


def _uses_unit_flag(result: Result) -> bool:
    return result.plan.l0c_buffers == 1 and launched(result).cube.name != "int8"


def _aliases(result: Result) -> tuple[str, ...]:
    plan = result.plan
    arch, shape = (
        ("Ascend950", "Shape<Int<{}>, Int<{}>, Int<{}>>")
        if result.chip.family == "950"
        else ("AtlasA2", "GemmShape<{}, {}, {}>")
    )
    hf32 = launched(result).cube.name == "hf32"
    policy = (_uses_unit_flag(result), hf32, plan.l0c_buffers, False, *[plan.l1_buffers] * 2, *[plan.l0_buffers] * 2)
    return (
        f"using ArchTag = Arch::{arch};",
        "// Unit flag, HF32, L0C stages, L1-resident, then the stages of L1A, L1B, L0A and L0B.",
        f"using DispatchPolicy = Gemm::MmadPingpong<ArchTag, {', '.join(map(cpp.literal, policy))}>;",
        f"using L1TileShape = {shape.format(plan.base_m, plan.base_n, plan.l1_k)};",
        f"using L0TileShape = {shape.format(plan.base_m, plan.base_n, plan.base_k)};",
        f"using BlockScheduler = Gemm::Block::GemmIdentityBlockSwizzle<{plan.band}, 0>;",
    )
