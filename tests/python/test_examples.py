import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, WITH_PROGRAMS


def example(name):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name],
        env=WITH_PROGRAMS | {"XDG_CACHE_HOME": str(Path.cwd())},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_batch_inference_loses_no_output():
    assert re.fullmatch(
        r"[1-9]\d* kills, 4000 of 4000 results, \d+ repeats\n", example("batch_inference.py")
    )


def test_self_play_learns():
    assert abs(float(example("self_play.py").split()[-1]) - 7) < 0.2


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="needs scikit-learn")
def test_digits_are_as_accurate_as_with_a_full_shuffle():
    ours, shuffled = map(float, re.findall(r"(0\.\d+) with", example("digits.py")))
    assert ours > 0.95 and ours > shuffled - 0.02
