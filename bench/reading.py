"""The readers and the core alone, by Google Benchmark, on one core."""

from __future__ import annotations

import json
import subprocess
from itertools import product
from pathlib import Path

from corpus import documents, write_jsonl, write_tar
from rig import ROUNDS, SERVER_CORE, Goal, Outcome, kib_records, pinned, program


def run() -> Outcome:
    for compressor in ("none", "snappy", "gzip"):
        kib_records(compressor)
    for path, write in (("a.jsonl", write_jsonl), ("a.tar", write_tar)):
        write(Path(path), documents(100_000 if path == "a.jsonl" else 40_000))
        subprocess.check_call(["gzip", "--keep", "--no-name", path])
        subprocess.check_call(["zstd", "--quiet", path])
    flags = [
        f"--benchmark_repetitions={max(ROUNDS, 2)}",
        "--benchmark_enable_random_interleaving=true",
        "--benchmark_format=json",
    ]
    report = json.loads(
        subprocess.check_output(pinned(SERVER_CORE, program("bench_micro", *flags)))
    )
    medians = sorted(
        (row for row in report["benchmarks"] if row.get("aggregate_name") == "median"),
        key=lambda row: str(row["name"]),
    )
    figures = {
        row["run_name"]: {"mb_per_s": row["bytes_per_second"] / 1e6}
        if "bytes_per_second" in row
        else {"rate": row["items_per_second"]}
        for row in medians
    }

    def ratio(name: str, baseline: str, goal: float) -> Goal:
        measured = figures[name]["mb_per_s"] / figures[baseline]["mb_per_s"]
        return Goal(f"{name} / {baseline}", measured, goal)

    goals = [ratio(f"Read/{name}", f"BareCodec/{name}", 0.85) for name in ("snappy", "gzip")]
    goals += [ratio(f"Read/{name}", "BareRead", 0.4) for name in ("none", "tfrecord", "mxnet")]
    for name, work in product(("a.jsonl", "a.tar"), ("Index", "Read")):
        goals.append(ratio(f"{work}/{name}", "BareRead", 0.4))
        for packed in (f"{name}.gz", f"{name}.zst"):
            goals.append(ratio(f"{work}/{packed}", f"BareCodec/{packed}", 0.85))
    return figures, goals
