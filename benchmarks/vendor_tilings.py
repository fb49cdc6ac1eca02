"""Check the vendor baseline against the results that the vendor's own tiling tests expect.

python benchmarks/vendor_tilings.py vendor_950_tilings.csv
"""

import csv
import sys
from dataclasses import replace

from opt_model import InputError, Matmul, load_chip
from opt_model.baselines.vendor_matmul.tiler import shape_of, tile

TILE = {"baseM": "base_m", "baseN": "base_n", "baseK": "base_k"}
REST = {
    "kL1": "l1_k",
    "usedCoreNum": "cores",
    "l1BufferNum": "l1_buffers",
    "l0cDB": "l0c_buffers",
    "iterBatchL1": "batch_l1",
    "iterBatchL0": "batch_l0",
    "batchL0": "batch_l0",
}


def problem_of(row):
    if row["strategy"] in ("to_mul", "to_multi_mul") and row["mode_attr"] == "4":
        raise InputError("the high-precision mode, which selects a Vector kernel, is no part of a problem")
    return Matmul(
        **{name: int(row[name]) for name in ("m", "n", "k", "batch_a", "batch_b", "trans_a", "trans_b", "bias")},
        dtype="hf32" if row["hf32"] == "1" else row["dtype"],
        out_dtype=row["out_dtype"],
        b_format="nz" if row["format_b"] == "FRACTAL_NZ" else "nd",
    )


def differences(row, problem):
    """The fields that differ: first of the strategy and the tile, then of the rest."""
    chip = load_chip("950PR", int(row["aic"]), vectors_per_core=int(row["aiv"]) // int(row["aic"]))
    # The vendor's tests call BatchMatMulV3 directly, even for one batch.
    tiling = tile(replace(shape_of(problem, chip), batched=row["op"] == "BatchMatMulV3"))
    main = {"strategy": tiling.strategy} | {theirs: getattr(tiling, ours) for theirs, ours in TILE.items()}
    rest = {theirs: getattr(tiling, ours) for theirs, ours in REST.items()}
    rest["mTailCnt"], rest["nTailCnt"] = tiling.tail_pieces
    if tiling.strategy == "streamk":
        rest["skSingleCoreK"] = tiling.core_k
    elif tiling.strategy == "to_mul":
        rest = {}
    elif row["l1BufferNum"]:
        row = row | {"through_ub": str(row["l0c2out"] != "direct")}
        rest["through_ub"] = tiling.through_ub
    return [
        [f"{name} {value} for {row[name]}" for name, value in fields.items() if row[name] not in ("", str(value))]
        for fields in (main, rest)
    ]


def main(path):
    checked = same_tile = same_in_all = 0
    with open(path, newline="") as file:
        for line, row in enumerate(csv.DictReader(file), 2):
            label = f"line {line}, {row['m']}x{row['n']}x{row['k']} {row['strategy']}"
            try:
                in_tile, in_rest = differences(row, problem_of(row))
            except InputError as error:
                print(f"{label}: not expressible: {error}")
                continue
            checked += 1
            same_tile += not in_tile
            same_in_all += not in_tile + in_rest
            if in_tile + in_rest:
                print(f"{label}: {', '.join(in_tile + in_rest)}")
    print(f"{checked} rows: {same_tile} have the vendor's strategy and tile, {same_in_all} every other field too")
    return same_tile < checked


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
