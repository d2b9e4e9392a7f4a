"""What the package says when an optional dependency is missing."""

import re
import subprocess
import sys

import pytest
from harness import GOLDEN, PATIENCE, ROOT


def error_without(module, code):
    code = f"import sys; sys.modules[{module!r}] = None; import riomaster; {code}"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=PATIENCE
    )
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("module", "extra", "code"),
    [
        ("torch", "torch", "import riomaster.torch"),
        ("torch", "transformers", "riomaster.transformers"),
        ("transformers", "transformers", "import riomaster.transformers"),
        ("numpy", "numpy", "riomaster.decode_example(b'')"),
        ("pyarrow", "parquet", f"list(riomaster.Reader('{GOLDEN}/index-v1/rows.parquet'))"),
    ],
)
def test_the_error_names_an_extra_that_exists(module, extra, code):
    assert f"needs {module}: pip install 'riomaster[{extra}]'" in error_without(module, code)
    assert re.search(rf'^{extra} = \["', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)


def test_a_broken_torch_is_not_called_missing():
    error = error_without("torch.distributed", "import riomaster.torch")
    assert "torch.distributed" in error and "pip install" not in error
