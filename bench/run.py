"""Runs the benchmarks, prints them as Markdown, and writes bench.json and bench.svg.

usage: run.py [SUITE...]
"""

from __future__ import annotations

import dataclasses
import importlib
import json
import os
import sys
import tempfile

from rig import BUILD, Figures, Goal

SUITES = [
    "peers",
    "scale",
    "tails",
    "startup",
    "failover",
    "reading",
    "python",
    "loader",
    "any_dataset",
    "packing",
    "lanes",
    "shuffle",
    "mix",
    "formats",
    "bucket",
    "map",
]


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(rows: list[list[str]]) -> None:
    rows.insert(1, ["---"] * len(rows[0]))
    print(*("| " + " | ".join(row) + " |" for row in rows), "", sep="\n", flush=True)


def report(suite: str, figures: dict[str, Figures], goals: list[Goal]) -> None:
    keys = list(dict.fromkeys(key for row in figures.values() for key in row))
    print_table(
        [
            [suite, *keys],
            *([name, *(number(row.get(key)) for key in keys)] for name, row in figures.items()),
        ]
    )
    rows = [["Measure", "Result", "Goal", ""]]
    for goal in goals:
        bound = f"≥ {goal.at_least}" if goal.at_most is None else f"≤ {goal.at_most}"
        rows.append([goal.what, number(goal.measured), bound, "met" if goal.met else "**missed**"])
    print_table(rows)


def chart(figures: dict[str, Figures]) -> str:
    rates = {
        name: row["rate"]
        for name, row in figures.items()
        if "cpu_us" in row and "per request" not in name
    }
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{44 + 26 * len(rates)}"',
        '     font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="22" font-weight="bold">Tasks per second at 64 connections</text>',
    ]
    for i, (name, rate) in enumerate(rates.items()):
        y, width = 36 + 26 * i, round(410 * rate / max(rates.values()))
        colour = "#2a72d4" if name.startswith("riomaster") else "#a9b1bf"
        parts += [
            f'<text x="150" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="158" y="{y}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{164 + width}" y="{y + 14}">{number(rate)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    suites = sys.argv[1:] or SUITES
    if not set(suites) <= set(SUITES):
        sys.exit(f"the suites are: {' '.join(SUITES)}")
    results = {}
    # Beside the build, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        os.chdir(folder)
        for suite in suites:
            figures, goals = importlib.import_module(suite).run()
            report(suite, figures, goals)
            results[suite] = {
                "figures": figures,
                "goals": [dataclasses.asdict(goal) | {"met": goal.met} for goal in goals],
            }
            if suite == "peers":
                (BUILD / "bench.svg").write_text(chart(figures))
    (BUILD / "bench.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
