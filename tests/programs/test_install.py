"""What `cmake --install` and CPack make, used from outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, ROOT


def test_outside_project_links_the_installed_package(master, tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "prefix"], check=True)
    shutil.copytree(ROOT / "examples/cpp_trainer", "project")
    subprocess.run(
        ["cmake", "-S", "project", "-B", "out", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"],
        check=True,
    )
    subprocess.run(["cmake", "--build", "out"], check=True)
    assert (
        subprocess.check_output(["out/count_records", master.url]) == b"1000 records, 2890 bytes\n"
    )
    assert sorted(os.listdir("prefix/bin")) == ["master", "riomaster"]


def test_master_has_no_planted_bug():
    assert b"PLANTED_BUG" in (BUILD / "bin/planted_simulation").read_bytes()
    assert b"PLANTED_BUG" not in (BUILD / "bin/master").read_bytes()


def test_deb_holds_working_programs_and_names_its_libraries(master, tmp_path):
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path], check=True)
    (package,) = Path().glob("riomaster_*.deb")
    assert b"libisal" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"])
    subprocess.run(["dpkg-deb", "--extract", package, "root"], check=True)
    subprocess.run(["root/usr/bin/riomaster", "read", "--master", master.url], check=True)
    assert master.ledger()["done"] == 1000
