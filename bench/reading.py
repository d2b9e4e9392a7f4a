"""The readers and the core alone, by Google Benchmark, on one core."""

from __future__ import annotations

import json
import subprocess

from rig import ROUNDS, SERVER_CORE, Goal, Outcome, kib_records, pinned, program


def run() -> Outcome:
    for compressor in ("none", "snappy", "gzip"):
        kib_records(compressor)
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
        return Goal(
            f"reading {name} / {baseline}",
            figures[f"Read/{name}"]["mb_per_s"] / figures[baseline]["mb_per_s"],
            goal,
        )

    goals = [ratio(name, f"BareCodec/{name}", 0.85) for name in ("snappy", "gzip")]
    return figures, goals + [ratio(name, "BareRead", 0.4) for name in ("none", "tfrecord", "mxnet")]
