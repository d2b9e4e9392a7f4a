"""`riomaster status`."""

import json
import os
import re
from pathlib import Path

from certificates import self_signed
from etcd import Etcd
from harness import WITH_FAULTY_READS, command, damage_chunk, free_port, refusal, run, wait_for


def text(*arguments, **options):
    """Its lines, with one space between columns."""
    output = run("riomaster", "status", *arguments, **options).decode()
    return [re.sub(" +", " ", line) for line in output.splitlines()]


def test_text_and_json_agree_with_the_master_and_leave_it_alone(serve):
    master = serve("--job_id=j")
    assert text(master.url)[0] == "Job j: idle" and "No trainers." in text(master.url)
    done, _ = master.call("GetTask", trainer="a", max_tasks=2, profile={"device": "A100"})["tasks"]
    master.call("TaskFinished", lease=done["lease"])
    master.call("SetPhase", phase="warmup")
    master.call("ReportModel", name="1.pt", metric=0.91)
    lines = text(master.url)
    assert lines[:3] == ["Job j: running", "Phase: warmup", "Latest model: 1.pt (0.91)"]
    assert "train 0 10% 100 100 0 1000" in lines
    assert re.match(r"a (present|silent) A100 1 .*\nTrainers: 1 \1;", "\n".join(lines[-2:]))

    report = json.loads(run("riomaster", "status", "--master", master.url, "--json"))
    assert report["job"] == master.call("GetJob")
    assert report["datasets"] == master.call("Status")["datasets"]
    assert [trainer["trainer"] for trainer in report["trainers"]] == ["a"]


def test_it_shows_why_a_job_waits_or_has_stopped_and_what_is_lost(serve):
    damage_chunk("data/0.rio", 3)
    Path("data/cut.rio").write_bytes(Path("data/1.rio").read_bytes()[:-5])
    assert text(serve("--nnodes=2", "--skip_bad_files").url)[0].startswith("Job: waiting for")
    master = serve("--passes=1", "--skip_bad_files")
    master.drain()
    lines = text(master.url)
    assert lines[0].startswith("Job: stopped: ") and "train 0 100% 990 0 10 1000" in lines
    assert "Records of train lost in all passes: 10" in lines
    assert any(line.startswith("Files of train left out of every pass: 1 (") for line in lines)


def test_a_failed_job_is_not_called_stopped(serve):
    damage_chunk("data/0.rio", 3)
    master = serve("--max_skipped=0")
    master.trainer().wait()
    assert text(master.url)[0].startswith("Job: failed: ")
    assert json.loads(run("riomaster", "status", master.url, "--json"))["job"]["failed"]


def test_only_a_trainer_that_fell_silent_is_lost_and_each_is_listed_once(serve):
    master = serve("--trainer_timeout=200ms")
    for _ in range(2):
        master.call("Heartbeat", trainer="killed")
        master.call("TaskFinished", lease=master.take(trainer="curl")["lease"])
        wait_for(lambda: master.call("Status")["trainers"] == 0)
    assert text(master.url)[-2:] == [
        "Trainers: 1 lost, 1 left; 0 records/s",
        "Times that trainers or ranks were lost while this master has run: 2",
    ]


def test_a_trainer_shows_as_silent_long_before_it_is_lost(serve):
    master = serve("--trainer_timeout=1h")
    master.call("Heartbeat", trainer="a")
    wait_for(lambda: master.call("ListTrainers")["trainers"][0]["silent_ms"] >= 5000)
    assert text(master.url)[-2].startswith("a silent 0 - ")


def test_many_trainers_are_cut_short_in_text_only(serve):
    master = serve("--trainer_timeout=1h")
    for i in range(1030):
        master.call("Heartbeat", trainer=f"t{i}")
    master.call("Heartbeat", trainer="t0", leaving=True)
    lines = text(master.url)
    assert len(lines) < 30 and lines[-2] == "and 1010 more, which --json lists"
    assert sum(map(int, re.findall(r"(\d+) (?:present|silent),", lines[-1]))) == 1029
    assert lines[-1].endswith(", 1 left; 0 records/s")
    listed = json.loads(run("riomaster", "status", master.url, "--json"))["trainers"]
    assert len({trainer["trainer"] for trainer in listed}) == len(listed) == 1030


def test_a_trainers_text_cannot_steer_the_terminal(master):
    master.call("Heartbeat", trainer="a\x1b[2J", profile={"device": "b\nJob: {}"})
    master.call("ReportModel", name="m\x1b[2J")
    lines = text(master.url)
    assert "\x1b" not in "".join(lines) and lines[-2].startswith(r"a\x1b[2J ")
    assert r" b\x0aJob: {} " in lines[-2]


def test_token_and_tls_from_flags_or_the_environment(serve):
    Path("token").write_text("s3cret\n")
    cert, key = self_signed("master")
    master = serve("--token_file=token", "--tls_cert", cert, "--tls_key", key)
    url = f"https://127.0.0.1:{master.port}"
    assert "token" in refusal("riomaster", "status", url, "--tls_ca", cert)
    assert text(url, "--tls_ca", cert, "--token_file=token")[0] == "Job: idle"
    variables = {"RIOMASTER_MASTER": url, "RIOMASTER_TLS_CA": cert, "RIOMASTER_TOKEN_FILE": "token"}
    assert text(env=os.environ | variables)[0] == "Job: idle"


def test_it_says_when_the_master_is_away_or_starting(spawn, data):
    url = f"http://127.0.0.1:{(port := free_port())}"

    def error():
        return refusal("riomaster", "status", url, "--retry_for=0")

    assert f"cannot reach the master at {url}: Connection refused" in error()
    Path("data/0.rio.hang").touch()
    spawn(command("master", "--port", port, "--training_dataset", data), env=WITH_FAULTY_READS)
    wait_for(lambda: "the master is starting: " in error())


def test_a_standby_sends_it_to_the_leader(spawn, serve):
    flags = ["--job_id=j", "--endpoints", Etcd(spawn, 1).endpoints]
    leader = serve(*flags)
    wait_for(lambda: leader.http("GET", "/readyz")[0] == 200)
    assert text(serve(*flags).url, "--retry_for=60s")[0] == "Job j: idle"
