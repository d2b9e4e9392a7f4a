"""The layers in docs/architecture.md against the includes and the imports."""

import ast
import functools
import graphlib
import re
from pathlib import Path

import pytest
from harness import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
ARROWS = {
    source: targets.split(" & ")
    for source, targets in re.findall(r"^  (\S+) --> (.+)$", PAGE, re.MULTILINE)
} | {"base": []}
# Public headers with no source file of the same name.
HOMES = {
    "interrupt": "base",
    "block": "recordio",
    "span": "recordio",
    "messages": "protocol",
    "job_messages": "protocol",
}
PACKAGE = ROOT / "python/riomaster"


@functools.cache
def below(folder):
    return {folder}.union(*map(below, ARROWS[folder]))


def folder_of(include):
    if not include.startswith("riomaster/"):
        return next(folder for folder in ARROWS if include.startswith(folder + "/"))
    name = Path(include.split("/")[1]).stem
    libraries = below("loader")
    return HOMES.get(name) or next(f for f in libraries if (ROOT / f / f"{name}.cc").exists())


def includes_of(path):
    return re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE)


def sources_in(folder):
    return [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]


def test_every_include_follows_the_arrows_and_every_arrow_is_used():
    used = set()
    for folder in ARROWS:
        for path in sources_in(folder):
            used |= {(folder, folder_of(include)) for include in includes_of(path)}
    for path in sources_in("include"):
        assert all(include.startswith("riomaster/") for include in includes_of(path)), path
        home = folder_of(str(path.relative_to(ROOT / "include")))
        used |= {(home, folder_of(include)) for include in includes_of(path)}
    assert {(source, target) for source, target in used if target not in below(source)} == set()
    assert {(source, target) for source in ARROWS for target in ARROWS[source]} <= used


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("io/http", "io/store|io/file"),
        ("io/store", "io/file"),
        ("recordio/codecs", "recordio/format|recordio/detect"),
        ("loader/catalog", "loader/read|loader/schedule"),
        ("loader/group", "loader/read"),
        ("master/core/ledger", "master/core/(trainers|loaders|views)"),
        *(
            (pure, r"io/|recordio/|client/|loader/(?!schedule)|(thread|chrono|filesystem)>")
            for pure in ("order", "loader/schedule")
        ),
    ],
)
def test_layers_within_a_library(folder, barred):
    include = re.compile(f'^#include ["<]({barred})', re.MULTILINE)
    assert sources_in(folder)
    assert [path.name for path in sources_in(folder) if include.search(path.read_text())] == []


def imports_of(path):
    """The package's files that it imports anywhere, also just for types."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                files = (f"/{name.name}.py", f"/{name.name}.pyi", ".py", ".pyi", "/__init__.py")
                yield next(file for end in files if (file := Path(f"{module}{end}")).exists())


def test_python_has_no_circle_of_imports():
    graph = {path: set(imports_of(path)) for path in PACKAGE.rglob("*.py")}
    assert PACKAGE / "torch/_lockstep.py" in graph[PACKAGE / "torch/__init__.py"]
    graphlib.TopologicalSorter(graph).prepare()
