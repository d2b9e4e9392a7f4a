import csv
import io
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import generate, numbers, refusal, wait_for

HOSTILE = '=cmd|"x",\n<img src=x onerror=alert(1)>\\'


def test_job_control_survives_a_kill(serve):
    master = serve("--state_dir=state", "--job_id=j", "--nnodes=2", "--mode=collective")
    for name in "abc":
        master.call("Heartbeat", trainer=name, profile={"device": name.upper()})
    master.call("TaskFinished", lease=master.take(trainer="b")["lease"])
    master.call("Heartbeat", trainer="a", leaving=True)
    master.call("SetPhase", phase="evaluating")
    master.call("RequestSaveModel", trainer="b", block_ms=600000)
    master.call("ReportModel", name="best", metric=0.9, **master.call("GetCheckpoint"))
    master.call("ReportModel", name="latest", metric=0.1)
    before = master.call("GetJob"), master.call("ListResults")
    assert "Restore" in before[0]["waiting"] and before[0]["best_model"]["name"] == "best"
    for _ in range(2):  # From the log, and then from a snapshot.
        master.restart()
        assert (master.call("GetJob"), master.call("ListResults")) == before
        assert master.call("Heartbeat", trainer="c")["rank"] == 0
        assert not master.call("RequestSaveModel", trainer="c")["granted"]
        master.flags += ("--eval_dataset=data",)


def test_get_job_long_polls(master):
    version = master.call("GetJob")["version"]
    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(master.call, "GetJob", version=version, wait_ms=600000)
        master.call("SetPhase", phase="self_playing")
        assert watcher.result()["phase"] == "self_playing"


def test_trainer_waits_for_the_others_and_reads_local_files_first(serve, tmp_path):
    master = serve("--nnodes=2:3", "--chunk_per_task=5", "--job_id=j")
    assert 'of job "k"' in refusal("riomaster", "read", "--master", master.url, "--job_id=k")
    trainer = master.trainer(
        "--output=lines",
        "--job_id=j",
        "--device=T4",
        "--local_path",
        tmp_path / "data/2.rio",
        stdout=subprocess.PIPE,
    )
    wait_for(lambda: master.call("Status")["waiting"])
    assert master.ledger()["todo"] == 1000
    master.call("Heartbeat", trainer="second")
    assert numbers(trainer.communicate()[0]) == [*range(500, 750), *range(500), *range(750, 1000)]
    assert [(row["device"], row["records"]) for row in master.call("ListResults")["results"]] == [
        ("T4", 1000)
    ]


def test_results_are_safe_in_a_spreadsheet(master):
    task = master.take(
        trainer=HOSTILE, profile={"device": " @SUM(A1)", "model": "-1+1", "framework": "é"}
    )
    master.call("TaskFinished", lease=task["lease"])
    (row,) = csv.DictReader(io.StringIO(master.http("GET", "/results.csv")[1].decode()))
    assert row["trainer"] == "'" + HOSTILE.replace("\n", "\\x0a")
    assert [row[key] for key in ("device", "model", "framework", "records")] == [
        "' @SUM(A1)",
        "'-1+1",
        "é",
        "100",
    ]


def test_metrics_pass_promtool_and_have_a_bound(serve):
    master = serve("--data_root=data")
    master.call("SetDataset", name=HOSTILE, globs="0.rio")
    master.call("TaskFinished", lease=master.take()["lease"])

    def scrape(datasets):
        for i in datasets:
            master.call("SetDataset", name=f"d{i}", globs="0.rio")
            master.take(trainer=f"t{i}", dataset=f"d{i}")
        text = master.http("GET", "/metrics")[1]
        subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
        return text.decode().splitlines()

    lines = scrape(range(40))
    assert 'riomaster_records{dataset="train",state="done"} 100' in lines
    assert len(scrape(range(40, 80))) == len(lines)


def test_indexing_does_not_stall_dispatch(serve):
    """The index cache's file is a named pipe here, so indexing lasts until the test ends it."""
    master = serve("--data_root=.", "--index_cache=cache")
    generate("more/a.rio", 1)
    before = set(os.listdir("cache"))
    master.call("SetDataset", name="probe", globs="more")
    (name,) = set(os.listdir("cache")) - before
    os.remove(f"cache/{name}")
    os.mkfifo(f"cache/{name}")
    with ThreadPoolExecutor() as pool:
        indexing = pool.submit(master.call, "SetDataset", name="d", globs="more")
        with open(f"cache/{name}", "wb"):
            assert len(master.drain()) == 1000 and not indexing.done()
        assert indexing.result()["files"] == 1
