"""Time every feature through the API and the command line, on small and large inputs drawn from a seed.

    python benchmarks/speed.py [--seed N] [--zigzag PYTHON RUNNER]

RUNNER is a script that takes MxNxK and prints JSON with `solve_cpu_s`; PYTHON is one that has ZigZag installed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter, process_time

from derivations import audit
from opt_model import Attention, Grouped, Matmul, compare, fit, load_chip, solve, verify
from opt_model.calibration import calibrate, read_measurements
from opt_model.report.exports import export_result
from opt_model.workloads.batch import solve_workload
from opt_model.workloads.kernels import choose_kernels
from opt_model.workloads.reading import read_workload

CHIP = load_chip()
REPEATS = 3
COMMAND = [sys.executable, "-m", "opt_model"]


def small_matmul(rng):
    return Matmul(rng.randint(1, 256), rng.randint(1, 256), rng.randint(1, 512))


def large_matmul(rng):
    """A layer of a language model, at a decode or a prefill batch."""
    tokens = rng.choice([2 ** rng.randint(0, 7), 2 ** rng.randint(8, 13), rng.randint(129, 8192)])
    return Matmul(tokens, 256 * rng.randint(4, 112), 256 * rng.randint(4, 64))


def features(rng, large):
    """For each feature: its name, the call of the API, and the command's arguments."""
    draw = large_matmul if large else small_matmul
    problem, rows = draw(rng), [rng.randint(0, 600) for _ in range(256 if large else 4)]
    matmul = f"matmul {problem.m} {problem.n} {problem.k}"
    dim, length = 8 * rng.randint(8, 40), rng.randint(30_000, 130_000) if large else rng.randint(100, 1000)
    call = Attention(dim, heads=32, kv_heads=8, seq_q=length, causal=True)
    attention = f"attention --head-dim {dim} --heads 32 --kv-heads 8 --seq-q {length} --causal"
    batch, width = rng.randint(2, 4096 if large else 32), 64 * rng.randint(1, 256 if large else 8)
    batched = Matmul(rng.randint(1, 512), rng.randint(1, 512), 128, batch_a=batch, batch_b=batch)
    claims = [] if large else ["attn.m_bound_formula"]

    shapes = [draw(rng) for _ in range(200 if large else 10)]
    Path("shapes.csv").write_text("m,n,k\n" + "".join(f"{each.m},{each.n},{each.k}\n" for each in shapes))
    times = [
        (each, solve(each, CHIP).latency_us * rng.uniform(1, 1.2)) for each in map(draw, [rng] * (200 if large else 20))
    ]
    Path("times.csv").write_text(
        "m,n,k,dtype,duration_us\n" + "".join(f"{p.m},{p.n},{p.k},bf16,{us}\n" for p, us in times)
    )
    solve(problem, CHIP).save_certificate("proof.json")
    grouped = f"grouped {problem.n} {problem.k} --rows {','.join(map(str, rows))}"
    calibrating = "calibrate times.csv --output c.toml --jobs 1"
    narrow = replace(problem, b_dtype="int4", group_size=128)
    return [
        ("matmul", lambda: solve(problem, CHIP), matmul),
        ("batch matmul", lambda: solve(batched, CHIP), f"matmul {batched.m} {batched.n} 128 --batch {batch}"),
        ("int4 weights", lambda: solve(narrow, CHIP), f"{matmul} --b-dtype int4 --group-size 128"),
        ("top 5", lambda: solve(problem, CHIP, top=5), f"{matmul} --top 5"),
        ("conflict", lambda: solve(problem, CHIP, fix={"base_k": 4096}), f"{matmul} --fix base_k=4096"),
        ("compare", lambda: compare(solve(problem, CHIP)), f"{matmul} --compare"),
        ("export", lambda: export_result(problem, CHIP, "catlass"), f"{matmul} --export catlass"),
        ("certificate", lambda: solve(problem, CHIP).certificate(), f"{matmul} --certificate other.json"),
        ("verify", lambda: verify("proof.json"), "verify proof.json"),
        ("grouped", lambda: solve(Grouped(problem.n, problem.k, rows), CHIP), grouped),
        ("attention", lambda: solve(call, CHIP), attention),
        ("region", lambda: Attention(dim).region(CHIP).to_dict(), f"region --head-dim {dim}"),
        ("fit", lambda: fit("rms-norm", CHIP, params={"dim": width}), f"fit rms-norm --param dim={width}"),
        ("audit", lambda: audit(claims), f"audit {' '.join(claims)}"),
        ("workload", lambda: solve_workload(read_workload("shapes.csv"), CHIP), "workload shapes.csv"),
        ("kernels", lambda: choose_kernels(shapes, 8, CHIP), "kernels shapes.csv --count 8"),
        ("calibrate", lambda: calibrate(read_measurements(["times.csv"]), CHIP), calibrating),
    ]


def typical(measure):
    """The median of a few runs, or the only run of something slow."""
    first = measure()
    return first if first > 2 else median([first, *(measure() for _ in range(REPEATS - 1))])


def api_seconds(call):
    start = process_time()
    call()
    return process_time() - start


def command_seconds(arguments):
    start = perf_counter()
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(arguments)}: {done.stderr}")
    return perf_counter() - start


def time_features(rng):
    columns = {}
    for large in (False, True):
        for name, call, line in features(rng, large):
            api = typical(lambda call=call: api_seconds(call))
            command = typical(lambda line=line: command_seconds(COMMAND + line.split()))
            columns.setdefault(name, []).append(f"{api * 1000:,.0f} | {command * 1000:,.0f}")
    print("| Feature (ms) | Small: API | command | Large: API | command |\n|---|--:|--:|--:|--:|")
    print("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in columns.items()))
    importing = [sys.executable, "-c", "from ortools.sat.python import cp_model"]
    for name, arguments in (("--help", [*COMMAND, "--help"]), ("importing OR-Tools", importing)):
        print(f"{name}: {typical(lambda arguments=arguments: command_seconds(arguments)) * 1000:.0f} ms")


def race_zigzag(rng, zigzag, count):
    print("| M x N x K | ZigZag, s | tileproof, ms | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for problem in map(large_matmul, [rng] * count):
        shape = f"{problem.m}x{problem.n}x{problem.k}"
        ours = api_seconds(lambda problem=problem: solve(problem, CHIP))
        theirs = json.loads(subprocess.run([*zigzag, shape], capture_output=True, check=True).stdout)["solve_cpu_s"]
        ratios.append(theirs / ours)
        print(f"| {shape} | {theirs:.2f} | {ours * 1000:.1f} | {ratios[-1]:.0f} |", flush=True)
    print(f"geometric mean {geometric_mean(ratios):.0f}, least {min(ratios):.0f}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--zigzag", nargs=2, metavar=("PYTHON", "RUNNER"), type=os.path.abspath)
    parser.add_argument("--shapes", type=int, default=20, help="shapes in the race with ZigZag")
    args = parser.parse_args()
    print(f"seed {args.seed}\n")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # one core, for both sides
    solve(Matmul(1, 1, 1), CHIP)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if args.zigzag:
            race_zigzag(random.Random(args.seed), args.zigzag, args.shapes)
        time_features(random.Random(args.seed))


if __name__ == "__main__":
    main()
