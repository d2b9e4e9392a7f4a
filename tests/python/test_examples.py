import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import ROOT, WITH_PROGRAMS

RUN = """
import multiprocessing, os, runpy, sys
multiprocessing.set_start_method(sys.argv[2])
sys.path.insert(0, os.path.dirname(sys.argv[1]))
runpy.run_path(sys.argv[1], run_name="__main__")
"""
start_methods = pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])


def example(name, start_method="spawn"):
    done = subprocess.run(
        [sys.executable, "-c", RUN, ROOT / "examples" / name, start_method],
        env=WITH_PROGRAMS | {"XDG_CACHE_HOME": str(Path.cwd())},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="needs scikit-learn")
def test_batch_inference_labels_every_good_record():
    output = example("batch_inference.py", "fork")
    assert output.startswith("1796 outputs, 1 failed") and float(output.split()[-1]) > 0.9


@start_methods
def test_self_play_learns(start_method):
    output = example("self_play.py", start_method)
    assert re.findall(r"(\d+) games", output) == ["500", "1000", "1500", "2000", "2500"]
    assert abs(float(output.split()[-1]) - 7) < 0.2


@pytest.mark.skipif(torch.__version__ < "2", reason="torchrun of torch 1 fails on Python 3.11")
def test_language_model_learns_from_a_mix_whose_weights_change():
    output = example("language_model.py")
    steps = re.findall(
        r"step (\d+): loss (\S+), (\d+) tokens of stories, (\d+) tokens of sums", output
    )
    (_, first, *_), *_, (step, last, stories, sums) = steps
    assert step == "120" and float(last) < float(first) / 2
    # 60 steps of 24 rows at 3 to 1, and 60 at 1 to 1.
    assert (int(stories), int(sums)) == pytest.approx((1800 * 128, 1080 * 128), rel=0.25)


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="needs scikit-learn")
def test_digits_are_as_accurate_as_with_a_full_shuffle():
    ours, shuffled = map(float, re.findall(r"(0\.\d+) with", example("digits.py")))
    assert ours > 0.95 and ours > shuffled - 0.02
