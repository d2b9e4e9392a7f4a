"""The programs of each release, unchanged, on today's libraries and master."""

import importlib.util
import re
import subprocess
import sys

import pytest
from harness import BUILD, PATIENCE, ROOT, WITH_PROGRAMS, numbers

RELEASE = ROOT / "tests/released/0ff891b"


def output_of(*command):
    done = subprocess.run(
        command, env=WITH_PROGRAMS, capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_cpp_project(start_master, tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", "prefix")
    output_of("cmake", "-S", RELEASE / "cpp", "-B", "out", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    output_of("cmake", "--build", "out")
    assert output_of("out/files", "a.rio") == "paddle: 100 records in 10 chunks\nsum: 4950\n"
    master = start_master("--training_dataset=a.rio", "--chunk_per_task=2", "--shuffle")
    assert output_of("out/trainer", master.url) == (
        "client: 100 records, 100 different\nloader: 100 records, 100 different\n"
    )
    assert master.ledger()["done"] == 100


def test_curl_trainer(master):
    assert numbers(output_of(RELEASE / "examples/curl_trainer.sh", master.url)) == list(range(1000))


def test_batch_inference():
    output = output_of(sys.executable, RELEASE / "examples/batch_inference.py")
    assert "4000 of 4000 results" in output


def test_self_play():
    output = output_of(sys.executable, RELEASE / "examples/self_play.py")
    assert abs(float(output.split()[-1]) - 7) < 0.2


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="needs scikit-learn")
def test_digits():
    output = output_of(sys.executable, RELEASE / "examples/digits.py")
    ours, shuffled = map(float, re.findall(r"(0\.\d+) with", output))
    assert ours > 0.95 and ours > shuffled - 0.02
