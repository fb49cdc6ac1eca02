"""Whole commands at scale: a kernel set, two jobs against one, a profile of a million rows, and a calibration.

python benchmarks/workloads.py matmul_shapes.csv [kernels] [jobs] [profile] [calibration]

Each figure is of a whole `tileproof` process, imports included. Run it on a quiet machine with two cores or more.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROFILE_ROWS, PROFILE_SHAPES, COUNTER_COLUMNS = 1_000_000, 100, 32


def timed(folder, *arguments, output="answer.json"):
    """The command's JSON, its wall seconds, and a line with those, its CPU seconds and its peak memory."""
    answer = folder / output
    command = [sys.executable, "-m", "opt_model", *map(str, arguments), "--output", str(answer)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_STATE_HOME": str(folder)})
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed")
    figures = f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB"
    return json.loads(answer.read_text()) if answer.suffix == ".json" else None, seconds, figures


def kernels(folder, shapes):
    rng = random.Random(0)
    header, *rows = Path(shapes).read_text().splitlines()
    large = [
        f"1,1,{rng.randint(1, 8192)},{128 * rng.randint(4, 128)},{128 * rng.randint(4, 128)},bf16,0,1"
        for _ in range(200)
    ]
    for name, some in (("of the list", rng.sample(rows, 200)), ("large random", large)):
        path = folder / "sample.csv"
        path.write_text(f"{header},count\n" + "".join(f"{row},{rng.randint(1, 100)}\n" for row in some))
        answer, _, figures = timed(folder, "kernels", path, "--count", 8)
        losses = " ".join("-" if each["loss"] is None else f"{each['loss']:.1%}" for each in answer["losses"])
        print(f"kernels, 200 shapes {name}, K=8, {len(answer['candidates'])} candidates: {figures}; losses {losses}")


def jobs(folder, shapes):
    runs = [timed(folder, "workload", shapes, "--jobs", count) for count in (1, 2)]
    for count, (answer, _, figures) in enumerate(runs, 1):
        print(f"--jobs {count}, {len(answer['results'])} shapes: {figures}")
    print(f"two jobs are {runs[0][1] / runs[1][1]:.2f} times as fast; equal answers: {runs[0][0] == runs[1][0]}")


def profile(folder, shapes):
    rng, path = random.Random(0), folder / "kernel_details.csv"
    sizes = [(64 * (i + 1), 512 * rng.randint(1, 16), 512 * rng.randint(1, 16)) for i in range(PROFILE_SHAPES)]
    titles = ["Step Id", "Task ID", "Name", "Type", "Start Time(us)", "Duration(us)", "Block Dim", "HF32 Eligible"]
    titles += [f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")]
    counters = [f"{rng.random() * 100:.3f}" for _ in range(COUNTER_COLUMNS)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*titles, *(f"counter_{i}" for i in range(len(counters)))])
        for row in range(PROFILE_ROWS):
            m, n, k = sizes[row % PROFILE_SHAPES]
            task = [1, row, "aclnnMatmul_MatMulV3Common_MatMulV3", "MatMulV3", f"{1.7e15 + row:.3f}\t"]
            tensors = [f'"{m},{k};{n},{k}"', "DT_BF16;DT_BF16", "ND;ND", f'"{m},{n}"', "DT_BF16", "ND"]
            writer.writerow([*task, f"{100 + rng.random():.3f}", 20, "NO", *tensors, *counters])
    answer, _, figures = timed(folder, "workload", path)
    calls = sum(each["count"] for each in answer["results"])
    print(f"profile of {path.stat().st_size >> 20} MiB, {calls:,} calls, {len(answer['results'])} shapes: {figures}")


def calibration(folder, shapes):
    from speed import large_matmul  # not at the top: the other parts' peak memory would count this process's

    from opt_model import load_chip, solve

    rng, path, truth = random.Random(0), folder / "times.csv", {"launch_us": 4, "hbm_efficiency": 0.7}
    chip = load_chip().with_parameters(truth)
    times = [(each, solve(each, chip).latency_us * rng.gauss(1, 0.03)) for each in map(large_matmul, [rng] * 1000)]
    path.write_text("m,n,k,dtype,duration_us\n" + "".join(f"{p.m},{p.n},{p.k},bf16,{us}\n" for p, us in times))
    figures = timed(folder, "calibrate", path, output="chip.toml")[2]
    found = {name: getattr(load_chip(folder / "chip.toml"), name) for name in truth}
    print(f"calibrate, 1,000 large shapes with 3% of noise: {figures}; {found} for {truth}")


def main(shapes, *parts):
    for part in (kernels, jobs, profile, calibration):
        if part.__name__ in parts or not parts:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder), shapes)


if __name__ == "__main__":
    main(*sys.argv[1:])
