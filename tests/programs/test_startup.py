import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import command, generate, refusal, run, wait_for


def refused(*flags):
    return refusal("master", "--port=0", *flags)


def test_defaults_are_the_go_masters(master):
    task = master.take()
    assert (task["timeout_ms"], task["spans"][0]["chunks"]) == (1200000, 10)
    assert "--host 0.0.0.0" in wait_for(lambda: "--host" in master.log() and master.log())


@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        (["-task_timout_dur", "1m30s", "-chunk_per_task=5"], {}),
        (["--task-timeout-dur=90s", "--chunk-per-task", "5"], {}),
        ([], {"TASK_TIMOUT_DUR": "90s", "CHUNK_PER_TASK": "5", "HOST": "elsewhere"}),
        (
            [],
            {
                "RIOMASTER_TASK_TIMEOUT_DUR": "90s",
                "RIOMASTER_CHUNK_PER_TASK": "5",
                "CHUNK_PER_TASK": "7",
            },
        ),
        (
            ["--task_timeout_dur=90s", "--chunk_per_task=5"],
            {"CHUNK_PER_TASK": "junk", "RIOMASTER_SEED": "tcp://10.0.0.1:80"},
        ),
    ],
)
def test_every_spelling_of_a_flag(serve, flags, environment):
    task = serve(*flags, env=os.environ | environment).take()
    assert (task["timeout_ms"], task["records"]) == (90000, 50)


@pytest.mark.parametrize("program", ["master", "riomaster"])
def test_help_and_version(program):
    assert run(program, "--help").startswith(b"usage: " + program.encode())
    assert run(program, "--version").startswith(b"riomaster 0.")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--chunk_per_task=0"], "--chunk_per_task"),
        (["--port=65536"], "--port"),
        (["--task_timeout_dur=20"], "with a unit"),
        (["--task_timeout_dur=-1s"], "--task_timeout_dur"),
        (["--trainer_timeout=inf"], "--trainer_timeout"),
        (["--max_skipped=101%"], "--max_skipped"),
        (["--shuffle", "false"], "--shuffle=false"),
        (["--shufle"], "unknown flag --shufle"),
        (["--seed"], "needs a value"),
        (["data/1.rio"], "quote it"),
        (["--host=0.0.0.0"], "--token_file"),
        (["--token_file=missing"], "--token_file"),
        (["--data_root=missing"], "--data_root"),
        (["--eval_dataset=typo/*.rio"], "'typo/*.rio' matches no data file"),
    ],
)
def test_bad_flag_gets_one_line(data, flags, cause):
    (line,) = refused("--training_dataset", data, *flags).splitlines()
    assert cause in line


def test_busy_port(master, data):
    assert "Address already in use" in refusal(
        "master", "--port", master.port, "--training_dataset", data
    )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("d/?.rio", [0, 1, 4]),
        ("d/[!b].rio", [0, 4]),
        ("d/**/*.rio", [0, 1, 2, 3, 4]),
        ("d/", [0, 1, 2, 3, 4]),
        (" d/b.rio , d/{a,b,sub/*}.rio,./d/../d/a.rio,link.rio", [0, 1, 3]),
        ("d/my file [1].rio", [2]),
        ("d/my f*", [2]),
    ],
)
def test_globs(start_master, pattern, expected):
    for number, name in enumerate(["a", "b", "my file [1]", "sub/c", "é"]):
        generate(f"d/{name}.rio", 1, first=number)
    os.symlink("d/a.rio", "link.rio")
    os.symlink("..", "d/sub/loop")
    assert start_master("--training_dataset", pattern).drain() == expected


def test_all_bad_files_are_listed_and_may_be_left_out(data, serve):
    os.truncate("data/1.rio", os.path.getsize("data/1.rio") - 1)
    Path("data/text.rio").write_text("hello, this is no record file")
    os.symlink("gone", "data/dangling.rio")
    *lines, advice = refused("--training_dataset", data).splitlines()
    assert "skip_bad_files" in advice
    assert [Path(line.split(": ")[1]).name for line in lines] == [
        "1.rio",
        "dangling.rio",
        "text.rio",
    ]
    assert "240 good records" in lines[0]
    status = serve("--skip_bad_files").status()
    assert (status["records"]["total"], len(status["bad_files"])) == (750, 3)


def test_far_more_files_than_descriptors(start_master):
    content = Path(generate("many/0", 1)).read_bytes()
    for i in range(3000):
        Path(f"many/{i}").write_bytes(content)
    master = start_master(
        "--training_dataset=many",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
    )
    assert len(master.drain()) == 3000


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_it_cleanly(master, how):
    master.take()
    master.process.send_signal(how)
    status, output = master.finish()
    assert status == 0
    assert "todo 900 + pending 100 + done 0 + skipped 0 = 1000" in output


def test_progress_is_a_log_line_or_a_live_line(serve, spawn, data):
    master = serve("--progress_interval=10ms")
    wait_for(lambda: "train pass 0: 0/1000 done" in master.log())
    assert "\r" not in master.log_path.read_bytes().decode()
    screen, terminal = pty.openpty()
    spawn(
        command("master", "--port=0", "--training_dataset", data),
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    )
    os.close(terminal)
    shown = b""
    while shown.count(b"\r\x1b[Ktrain pass 0") < 2:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\n" not in shown.split(b"\r\x1b[Ktrain pass 0")[1]


class TestIndexCache:
    def bytes_read(self, master):
        return int(Path(f"/proc/{master.process.pid}/io").read_text().split()[1])

    def test_second_start_reads_no_data_and_writes_none_beside_it(self, start_master):
        generate("d/a.rio", 20000, 0, 1, "--record_bytes=500", "--compressor=none")
        flags = ("--training_dataset=d", "--index_cache=cache")
        first, second = start_master(*flags), start_master(*flags)
        assert self.bytes_read(first) > 10**7 > 10 * self.bytes_read(second)
        assert second.call("GetCheckpoint") == first.call("GetCheckpoint")
        assert os.listdir("d") == ["a.rio"]

    def test_file_changed_behind_an_old_date_is_indexed_again(self, start_master):
        flags = ("--training_dataset=a.rio", "--index_cache=cache")
        before = os.stat(generate("a.rio", 1, 0, 9, "--record_bytes=6", "--compressor=none"))
        start_master(*flags)
        after = os.stat(generate("a.rio", 2, 0, 9, "--compressor=none"))
        os.utime("a.rio", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert after.st_size == before.st_size
        assert start_master(*flags).drain() == [0, 1]

    def test_damaged_cache_is_rebuilt(self, serve):
        serve("--state_dir=state").kill()
        (cache,) = Path("state/index").iterdir()
        good = cache.read_bytes()
        cache.write_bytes(good[:60] + b"junk" + good[64:])
        assert serve("--state_dir=state").drain() == list(range(1000))
        assert cache.read_bytes() == good


def test_alternative_that_matches_nothing_gets_a_warning(start_master, data):
    master = start_master("--training_dataset=data/{0,typo}.rio")
    wait_for(lambda: "'data/typo.rio' of" in master.log())
