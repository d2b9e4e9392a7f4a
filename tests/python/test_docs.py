"""Each page's `sh` and `python` blocks run in order, as one script, on ports of the test's own."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT, WITH_PROGRAMS, free_port

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# test_framework_programs.py runs those of frameworks.md.
SCRIPTS = [page for page in PAGES if BLOCK.search(page.read_text()) and page.stem != "frameworks"]


def after_start(match):
    """A reader waits for the line `listening on` before typing more."""
    return f"exec 9< <(exec {match[1]}); read -r <&9"


@pytest.mark.parametrize("page", SCRIPTS, ids=lambda page: page.name)
def test_blocks_run(page, spawn, tmp_path, request):
    script = "set -euo pipefail\ntrap 'echo $? > status; kill 0' EXIT\n"
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sh":
            script += re.sub(r"^(master .*) &$", after_start, code, flags=re.MULTILINE)
        else:
            script += f"{sys.executable} -c {shlex.quote(code)}\n"
    ports = {port: str(free_port()) for port in ("8080", "8081", "8082", "2379", "2380")}
    script = re.sub("|".join(ports), lambda match: ports[match[0]], script)
    if page.stem == "buckets":
        script = script.replace("my-bucket", request.getfixturevalue("bucket").name)
    environment = os.environ | {
        "PATH": WITH_PROGRAMS["PATH"],
        "XDG_CACHE_HOME": str(tmp_path / ".cache"),
        "RIOMASTER_PORT": ports["8080"],
        "RIOMASTER_MASTER": f"127.0.0.1:{ports['8080']}",
    }
    spawn(["bash", "-c", script], env=environment, stdin=subprocess.DEVNULL).wait(PATIENCE)
    assert (tmp_path / "status").read_text() == "0\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
