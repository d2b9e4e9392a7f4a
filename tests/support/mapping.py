"""Inputs for riomaster.map, and plain reads of what it writes."""

import json
import os
import subprocess
import sys
from pathlib import Path


def write_input(records=200, files=2, first=0, name="in/{}.jsonl"):
    """Records {"id": first} and on. Returns their glob."""
    Path("in").mkdir(exist_ok=True)
    for file in range(files):
        ids = range(first + records * file // files, first + records * (file + 1) // files)
        Path(name.format(file)).write_text("".join(json.dumps({"id": id}) + "\n" for id in ids))
    return "in/*.jsonl"


def id_of(record):
    return json.loads(record)["id"]


def lines_of(folder, pattern):
    paths = sorted(Path(folder).glob(pattern))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def outputs(folder="out"):
    return lines_of(folder, "[!_.]*")


def failures(folder="out"):
    return lines_of(folder, "_failed/*")


def note(value, name="calls"):
    with open(name, "a") as file:
        file.write(json.dumps(value) + "\n")


def noted(name="calls"):
    text = Path(name).read_text() if Path(name).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def snapshot(folder="out"):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def children_of(pid):
    """The workers, and the masters."""
    found = {False: [], True: []}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            state, parent = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == pid and state != "Z":
                found[b"\0serve\0" in Path(f"/proc/{name}/cmdline").read_bytes()].append(int(name))
        except OSError:
            continue
    return found[False], found[True]


def script(spawn, text, *launcher, **options):
    """Starts a program that has this module's names, riomaster, os, sys and time."""
    head = f"import os, sys, time, riomaster\nsys.path.append({os.path.dirname(__file__)!r})\n"
    name = f"job{abs(hash(text))}.py"
    if not Path(name).exists():
        Path(name).write_text(head + "from mapping import *\n" + text)
    return spawn([sys.executable, *launcher, name], stdin=subprocess.DEVNULL, **options)
