"""The .deb and the source, installed on a bare Debian."""

import importlib.metadata
import re
import subprocess
from pathlib import Path

from harness import ROOT

INSTALL = "apt-get install -qq -o Dpkg::Options::=--force-unsafe-io"


def test_the_deb_installs_and_names_what_its_headers_need(debian, master):
    subprocess.run(["cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", "."], check=True)
    debian.put(*Path().glob("riomaster_*.deb"))
    debian.put(ROOT / "examples/cpp_trainer")
    debian.run(f"{INSTALL} --no-install-recommends ./*.deb cmake make")
    assert "Job: idle" in debian.run(f"riomaster status {master.url}; riomaster generate a.rio")

    debian.run(f"{INSTALL} --no-install-recommends $(dpkg-deb -f *.deb Suggests | tr -d ,)")
    debian.run("cmake -S cpp_trainer -B out && cmake --build out")
    subprocess.run(["cp", "-r", "--parents", Path("data").absolute(), debian.root], check=True)
    assert debian.run(f"out/count_records {master.url}") == "1000 records, 2890 bytes\n"


def test_pip_says_in_one_line_what_to_install(debian):
    # These stand in for what pip would fetch from PyPI.
    debian.run(f"{INSTALL} --no-install-recommends git cmake ninja-build")
    for name in ("scikit_build_core", "pybind11", "packaging", "pathspec"):
        for path in importlib.metadata.distribution(name).locate_file("").glob(f"{name}*"):
            debian.put(path)
    subprocess.run(["git", "clone", "-q", ROOT, "source"], check=True)
    debian.put("source")
    pip = "PYTHONPATH=/root pip install --no-index --no-build-isolation --break-system-packages"

    output = debian.attempt(f"{pip} git+file:///root/source").stdout
    assert output.count("CMake Error") == 1, output
    (packages,) = re.findall(r"riomaster needs more packages.*sudo apt-get install (.*)", output)
    assert {"g++", "python3-dev", "libisal-dev"} <= set(packages.split())

    debian.run(f"{INSTALL} --no-install-recommends {packages}")
    debian.run(
        "cmake -G Ninja -S source -B out -DRIOMASTER_PYTHON=ON -DCMAKE_PREFIX_PATH=$PWD/pybind11"
    )
