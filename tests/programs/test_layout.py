"""The diagram in docs/architecture.md against the includes."""

import functools
import re
from pathlib import Path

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


@functools.cache
def below(folder):
    return {folder}.union(*map(below, ARROWS[folder]))


def folder_of(include):
    if not include.startswith("riomaster/"):
        return next(folder for folder in ARROWS if include.startswith(folder + "/"))
    name = Path(include).stem
    libraries = below("loader")
    return HOMES.get(name) or next(f for f in libraries if (ROOT / f / f"{name}.cc").exists())


def includes_of(path):
    return re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE)


def test_every_include_follows_the_arrows_and_every_arrow_is_used():
    used = set()
    for folder in ARROWS:
        for path in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]:
            used |= {(folder, folder_of(include)) for include in includes_of(path)}
    for path in ROOT.glob("include/riomaster/*.h"):
        assert all(include.startswith("riomaster/") for include in includes_of(path)), path
        home = folder_of(f"riomaster/{path.name}")
        used |= {(home, folder_of(include)) for include in includes_of(path)}
    assert {(source, target) for source, target in used if target not in below(source)} == set()
    assert {(source, target) for source in ARROWS for target in ARROWS[source]} <= used
