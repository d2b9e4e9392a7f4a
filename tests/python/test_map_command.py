"""`riomaster map`."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, command, refusal, run
from mapping import failures, noted, outputs, write_input

FLAGS = ["riomaster", "map", "--files", "in/*.jsonl", "--output", "out"]


@pytest.fixture(autouse=True)
def records(monkeypatch):
    monkeypatch.setenv("RIOMASTER_PYTHON", sys.executable)
    write_input()


def python(body):
    head = "import json, sys\nprint(0, file=open('calls', 'a'))\nfor line in sys.stdin:\n"
    return ["--", sys.executable, "-c", f"{head}    id = json.loads(line)['id']\n    {body}"]


def test_a_program_is_started_once():
    run(*FLAGS, "--batch-size=16", *python("print(id if id % 2 else '')"))
    assert outputs() == list(range(1, 200, 2)) and noted() == [0]


def test_a_program_that_buffers_its_output():
    run(*FLAGS, "--output_format=lines", "--workers=2", "--", "sed", "s/{.*: /n /")
    assert Path("out/part-00000.txt").read_text() == "".join(f"n {id}}}\n" for id in range(200))


def test_a_line_that_ends_the_program_fails_alone():
    program = python("sys.exit(4) if id == 33 else print(id)")
    assert "1 of 200 records have failed" in refusal(*FLAGS, *program)
    run(*FLAGS, "--max_failed=1", *program)
    assert [(one["index"], "status 4" in one["error"]) for one in failures()] == [(33, True)]
    assert len(outputs()) == 199


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "grep", "-v", ": 5}"], "64 lines with 63"),
        (["--", "sh", "-c", "echo 0; cat"], "64 lines with 65"),
        (["--", "no-such-program"], "no such program"),
        (["--timeout=5", "--", "cat"], "no time"),
        ([], "give a command"),
    ],
)
def test_mistakes_are_named(words, cause):
    assert cause in refusal(*FLAGS, *words)
    assert outputs() == []


def test_the_kubernetes_job_works_for_its_master(start_master, spawn):
    def container(name):
        *_, workload = pytest.importorskip("yaml").safe_load_all(
            (ROOT / "deploy/kubernetes" / name).read_text()
        )
        return workload["spec"]["template"]["spec"]["containers"][0]

    def here(word):
        return re.sub("|".join(places), lambda found: places[found[0]], word)

    Path("token").write_text("s3cret")
    places = {"/data/train": "in", "/secret/token": "token", "/state/job": "state"}
    places |= {"0.0.0.0": "127.0.0.1", "/output/run-1": "out"}
    places["http://riomaster:8080"] = start_master(*map(here, container("master.yaml")["args"])).url
    job = container("map.yaml")
    settings = os.environ | {entry["name"]: here(entry["value"]) for entry in job["env"]}
    pods = [spawn(command(*job["command"], *map(here, job["args"])), env=settings) for _ in "ab"]
    assert [pod.wait(PATIENCE) for pod in pods] == [0, 0]
    assert outputs() == [{"id": id} for id in range(200)]
