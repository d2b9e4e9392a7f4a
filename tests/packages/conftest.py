import os
import shutil
import subprocess
from pathlib import Path

import pytest


class Debian:
    """A system of its own in a folder. It shares the machine's network, for apt and loopback."""

    def __init__(self, root):
        self.root = root

    def attempt(self, script):
        enter = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--root", self.root]
        return subprocess.run(
            [*enter, "--wd=/root", "bash", "-euc", script],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def put(self, path):
        """Copies a file or a folder to where the scripts start."""
        subprocess.run(["cp", "-r", path, self.root / "root"], check=True)


def given(variable, what):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name {what}; .ci/run makes one")
    return Path(os.environ[variable])


@pytest.fixture
def wheel():
    return given("RIOMASTER_WHEEL", "a wheel")


@pytest.fixture
def debian(tmp_path):
    """Has apt, Python and pip, and no compiler or library of ours."""
    bare = given("RIOMASTER_BARE_DEBIAN", "a bare Debian")
    subprocess.run(["cp", "-a", bare, tmp_path / "debian"], check=True)
    yield Debian(tmp_path / "debian")
    shutil.rmtree(tmp_path / "debian")
