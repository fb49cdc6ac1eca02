"""`tcube` and `arch35`: the vendor's tiling structs. Their layouts move between releases, so fields are set by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opt_model.matmul.gemm import Gemm
from opt_model.matmul.plan import MatmulPlan
from opt_model.matmul.targets import ARCH35_BAND
from opt_model.report.exports import cpp
from opt_model.report.exports.launch import launch_remarks, launched
from opt_model.report.exports.remarks import other_fields, summary
from opt_model.result import Result
from opt_model.workloads.batch import Solved


class Struct(NamedTuple):
    name: str
    fields: Mapping[str, int]
    remarks: Sequence[str]
    tiling_key: int | None = None


def tcube(result: Result) -> Struct:
    gemm, plan = launched(result), result.plan
    order = (
        f"The struct has no field for the order of tiles. Deal the {result.counts['tiles']} tiles"
        + f" of all {gemm.batch} batches" * (gemm.batch > 1)
        + f" to the cores in turn, in bands of {plan.band} rows, column by column."
    )
    long_rows = max(gemm.k if operand.k_contiguous else side for operand, side in ((gemm.a, gemm.m), (gemm.b, gemm.n)))
    remarks = [order] + ["Rows over 65535 elements need the intrinsicsCheck option."] * (long_rows > 65535)
    return Struct("TCubeTiling", _tcube_fields(gemm, plan), remarks + ["Call SetHF32."] * (gemm.cube.name == "hf32"))


def _tcube_fields(gemm: Gemm, plan: MatmulPlan) -> dict[str, int]:
    step_k = plan.l1_k // plan.base_k
    return {
        "usedCoreNum": plan.cores_used,
        "M": gemm.m,
        "N": gemm.n,
        "Ka": gemm.k,
        "Kb": gemm.k,
        "singleCoreM": min(plan.base_m, gemm.m),
        "singleCoreN": min(plan.base_n, gemm.n),
        "singleCoreK": gemm.k,
        "baseM": plan.base_m,
        "baseN": plan.base_n,
        "baseK": plan.base_k,
        "depthA1": step_k * plan.l1_buffers,
        "depthB1": step_k * plan.l1_buffers,
        "stepM": 1,
        "stepN": 1,
        "isBias": int(gemm.bias),
        "iterateOrder": 0,
        "stepKa": step_k,
        "stepKb": step_k,
        "dbL0A": plan.l0_buffers,
        "dbL0B": plan.l0_buffers,
        "dbL0C": plan.l0c_buffers,
    }


def arch35(result: Result) -> Struct:
    gemm, plan = launched(result), result.plan
    sizes = {"m": gemm.m, "n": gemm.n, "k": gemm.k}
    tile = {"baseM": plan.base_m, "baseN": plan.base_n, "baseK": plan.base_k}
    mode = {"mmadParam": int(gemm.cube.name == "hf32")}
    if plan.branch == "iter_batch":
        own = {"b": gemm.batch, "iterBatchL1": plan.batch_l1, "iterBatchL0": plan.batch_l0} | tile
        return _keyed("BatchMatMulV3IterBatchBasicTilingData", sizes | own | mode, gemm, plan, api=1, batch_mode=1)
    if plan.branch == "merge_batch":
        own = {"b": gemm.batch, "batchAL1": plan.batch_l1, "batchBL1": plan.batch_l1, "batchL0": plan.batch_l0}
        own |= {"kL1": plan.l1_k, "baseK": plan.base_k}
        return _keyed("BatchMatMulV3MergeBatchBasicTilingData", sizes | own | mode, gemm, plan, api=1, batch_mode=3)
    cuts = {"mTailCnt": -(-plan.base_m // plan.tail_m), "nTailCnt": -(-plan.base_n // plan.tail_n)}
    cuts |= {"mBaseTailSplitCnt": 1, "nBaseTailSplitCnt": 1, "mTailMain": 0, "nTailMain": 0}
    if gemm.a.batch != gemm.b.batch and plan.resident == "none":
        inner = _within("tCubeTiling", _tcube_fields(gemm, plan)) | cuts | mode | {"aswWindowLen": ARCH35_BAND}
        batches = {"a": gemm.a.batch, "b": gemm.b.batch, "c": gemm.batch}
        own = {
            f"{name}BatchDim{axis}": batch if axis in ("All", "3") else 1
            for axis in ("All", *"0123")
            for name, batch in batches.items()
        }
        return _keyed("BatchMatMulV3TilingData", _within("matMulTilingData", inner) | own, gemm, plan, api=0)
    padded_m, padded_n, _ = gemm.padded
    slice_k = gemm.padded_k(-(-gemm.k // plan.split_k)) if plan.split_k > 1 else gemm.k
    basic = {"usedCoreNum": plan.cores_used} | sizes
    basic["mL1"] = padded_m if plan.resident == "a" else min(padded_m, plan.base_m)
    basic["nL1"] = padded_n if plan.resident == "b" else min(padded_n, plan.base_n)
    basic |= {"kL1": plan.l1_k} | tile | {"skSingleCoreK": slice_k} | cuts | mode
    basic |= {"l1BufferNum": plan.l1_buffers, "l0cDB": plan.l0c_buffers, "ubDB": 1}
    if gemm.batch == 1:
        return _keyed("MatMulV3BasicTilingData", basic, gemm, plan, api=2)
    batched = _within("matMulTilingData", basic) | {"batchDimAll": gemm.batch}
    return _keyed("BatchMatMulV3BasicTilingData", batched, gemm, plan, api=2)


def _within(member: str, fields: Mapping[str, int]) -> dict[str, int]:
    return {f"{member}.{name}": value for name, value in fields.items()}


def _keyed(name: str, fields: Mapping[str, int], gemm: Gemm, plan: MatmulPlan, api: int, batch_mode: int = 0) -> Struct:
    """The struct with its tiling key, which selects the kernel."""
    vector_cores = (plan.output == "ub") * (1 + (gemm.cube.bits > 16))
    resident = ("none", "a", "b").index(plan.resident)
    key = api | (not gemm.a.k_contiguous) << 4 | gemm.b.k_contiguous << 6 | batch_mode << 8
    key |= (plan.branch == "stream_k") << 12 | resident << 16 | vector_cores << 20
    workspace = ["The K split needs 256 KiB of workspace for each core."] * (plan.branch == "stream_k")
    return Struct(name, fields, workspace, key)


def snippet(solved: Solved, struct_of: Callable[[Result], Struct], function: str = "fill_tiling") -> list[str]:
    """A function template, which compiles against any release of the struct that has these fields."""
    result, struct = solved.result, struct_of(solved.result)
    remarks = [*summary(solved), *launch_remarks(result), *struct.remarks, f"Plan: {other_fields(result)}"]
    remarks.append(f"Fills a {struct.name}; its other fields keep their values.")
    returns = "void" if struct.tiling_key is None else "unsigned long long"
    return [
        *map(cpp.comment, remarks),
        "template <class Tiling>",
        f"{returns} {function}(Tiling& tiling) {{",
        *cpp.indented(f"tiling.{name} = {value};" for name, value in struct.fields.items()),
        *[f"    return {struct.tiling_key};  // the tiling key"] * (struct.tiling_key is not None),
        "}",
    ]


def table(results: Sequence[Solved], struct_of: Callable[[Result], Struct]) -> list[str]:
    results = cpp.in_key_order(results)
    structs = [struct_of(solved.result) for solved in results]
    lines = cpp.look_up("matmul", results)
    for index, solved in enumerate(results):
        lines += ["", *snippet(solved, struct_of, f"fill_tiling_{index}")]
    keyed = structs[0].tiling_key is not None
    cases = []
    for index, (solved, struct) in enumerate(zip(results, structs, strict=True)):
        cores, fill = solved.result.plan.cores_used, f"fill_tiling_{index}(tiling)"
        call = f"launch(tiling, {cores}, {fill});" if keyed else f"{fill}; launch(tiling, {cores});"
        cases.append(f"case {index}: {{ {struct.name} tiling{{}}; {call} return true; }}")
    parameters = ", ".join(f"class {name}" for name in sorted({struct.name for struct in structs}))
    return [
        *lines,
        "",
        f"// Calls launch(tiling, cores{', tiling_key' * keyed}) with the shape's struct.",
        "// Give the vendor's types as template arguments. Returns false if the shape was not in the workload.",
        f"template <{parameters}, class Launch>",
        "bool dispatch(const MatmulShape& shape, Launch&& launch) {",
        "    switch (matmul_index(shape)) {",
        *cpp.indented([*cases, "default: return false;"]),
        "    }",
        "}",
    ]
