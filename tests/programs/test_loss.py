"""Loss is always visible."""

import re
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import command, wait_for


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("cut", lambda good: good[:-5], True),
        ("cut.rio", lambda good: good[:3], True),
        ("zeroed", lambda good: bytes(len(good)), True),
        ("flipped.rio", lambda good: b"\xff" + good[1:], True),
        ("lfs.rio", lambda _: b"version https://git-lfs.github.com/spec/v1\n", True),
        ("README.md", lambda _: b"# Pictures of leaves\n", False),
        ("notes.rio", lambda _: "Blätter, gezählt\n".encode(), False),
        ("leaf.png", lambda _: b"\x89PNG\r\n\x1a\n" + bytes(20), False),
    ],
)
def test_file_that_is_left_out_is_a_loss_if_it_holds_data(serve, name, content, lost):
    size = Path("data", name).write_bytes(content(Path("data/0.rio").read_bytes()))
    master = serve("--training_dataset=data", "--skip_bad_files", "--exit_when_done")
    status = master.status()
    assert (status["lost_files"], status["lost_bytes"]) == (lost, lost * size)
    assert b'lost_bytes{dataset="train"} %d\n' % (lost * size) in master.http("GET", "/metrics")[1]
    assert len(master.drain()) == 1000
    code, summary = master.finish()
    assert (code, f"1 files with {size} bytes of data were left out" in summary) == (lost, lost)


def test_log_says_how_many_lines_it_has_dropped(master):
    task = master.take()
    skipped = [{"position": i, "records": 1} for i in range(100)]
    master.call("TaskFinished", lease=task["lease"], skipped=skipped)
    dropped = wait_for(lambda: re.search(r"(\d+) more warnings were dropped", master.log()))
    assert master.log().count("skipped 1 records") + int(dropped[1]) == 100


def test_log_says_how_many_lines_a_slow_reader_has_cost(spawn, data):
    for i in range(3000):
        Path(f"data/notes-{i}.rio").write_text("no record file")
    flags = ("--port=0", "--training_dataset=data", "--skip_bad_files")
    master = spawn(command("master", *flags), stdout=PIPE, stderr=PIPE, text=True)
    assert master.stdout.readline().startswith("listening")
    master.terminate()
    log = master.stderr.read()
    dropped = sum(map(int, re.findall(r"(\d+) lines were dropped", log)))
    assert dropped > 0 and log.count("left out") + dropped >= 3000
