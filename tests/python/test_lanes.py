"""riomaster.Loader, with no framework."""

import itertools
import os
import random
import shutil
import statistics
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import riomaster
from formats import WRITERS
from harness import GOLDEN, WITH_FAULTY_READS, damage_chunk, generate, wait_for
from riomaster import Loader

ALL = list(range(1000))


def take(loader, steps=None):
    return [[int(r.split()[0]) for r in batch] for batch in itertools.islice(loader, steps)]


def flat(batches):
    return [number for batch in batches for number in batch]


def group(ranks, state=None, **options):
    loaders = [Loader(rank=rank, ranks=ranks, **options) for rank in range(ranks)]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return loaders


def global_steps(loaders, steps=None):
    return [flat(step) for step in zip(*(take(loader, steps) for loader in loaders), strict=True)]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", "import riomaster, sys\n" + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_files_need_neither_a_master_nor_torch_and_nothing_is_written_beside_them(data):
    code = "sys.modules['torch'] = None\nprint(sum(map(len, riomaster.Loader(files='data'))))"
    assert python(code).stdout == "1000\n"
    assert flat(take(Loader(files=[Path("data/0.rio"), "data/[123].rio"], batch_size=7))) == ALL
    assert len(os.listdir("data")) == 4


def test_second_process_of_a_machine_reads_no_file_to_index_it(data):
    len(Loader(files=data))
    for path in Path("data").glob("*.rio"):
        Path(f"{path}.eio").touch()
    code = "print(len(riomaster.Loader(files=sys.argv[1])))"
    faulty = WITH_FAULTY_READS | {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
    assert python(code, data, env=faulty).stdout == "1000\n"


def test_long_indexing_shows_its_progress(spawn, data):
    Path("data/2.rio.hang").touch()
    code = "import riomaster; len(riomaster.Loader(files='data/*.rio'))"
    faulty = WITH_FAULTY_READS | {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
    process = spawn([sys.executable, "-c", code], env=faulty, stderr=subprocess.PIPE)
    assert process.stderr.readline() == b"riomaster: opening: 3 of 4 files\n"


@pytest.mark.parametrize("seed", range(12))
def test_any_chain_of_resizes_gives_each_record_once(serve, data, seed):
    rng = random.Random(seed)
    damage_chunk("data/1.rio", 3)
    shuffle = seed % 3 > 0
    master = serve(f"--shuffle={shuffle}", f"--seed={seed}", "--max_skipped=10")
    sources = [{"url": master.url}, {"files": data, "shuffle": shuffle, "seed": seed}]
    sources[1]["max_skipped"] = 10
    state, seen = None, []
    for steps in [*(rng.randrange(5) for _ in range(8)), None]:
        ranks = rng.choice([1, 2, 3, 5, 7])
        lanes = rng.choice([None, None, ranks * rng.randint(1, 9)])
        loaders = group(
            ranks, state, batch_size=rng.randint(1, 4), lanes=lanes, **rng.choice(sources)
        )
        seen += flat(global_steps(loaders, steps))
        state = loaders[-1].state_dict()
        for loader in loaders:
            loader.close()
    assert sorted(seen) == ALL[:280] + ALL[290:]


def test_fixed_lanes_give_the_same_steps_on_any_ranks_with_or_without_a_master(serve, data):
    url = serve("--shuffle", "--seed=5").url
    expected = take(Loader(url, 24, lanes=48))
    for ranks in (2, 3, 12):
        loaders = group(ranks, files=data, shuffle=True, seed=5, lanes=48, batch_size=24 // ranks)
        assert list(map(sorted, global_steps(loaders))) == list(map(sorted, expected))


@pytest.mark.parametrize(
    ("classes", "chunk_records"), [(10, 5), (10, 2000), (1000, 5), (1000, 2000)]
)
def test_sorted_classes_are_mixed_as_by_a_full_shuffle(classes, chunk_records):
    generate("a.rio", 20037, 0, chunk_records)
    batches = take(Loader(files="a.rio", batch_size=64, shuffle=True))[:-1]
    ours = statistics.mean(len({n * classes // 20037 for n in batch}) for batch in batches)
    assert ours > 0.9 * classes * (1 - (1 - 1 / classes) ** 64)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_every_format_gives_each_record_once_at_its_place(kind, shuffle):
    """The file is larger than what a lane holds of a streamed one."""
    Path("a").write_bytes(WRITERS[kind]([b"%d" % n + b" " * 3000 for n in range(1000)]))
    seen = []
    for loader in group(2, files="a", batch_size=50, shuffle=shuffle):
        for batch in loader:
            assert list(map(int, batch)) == [info.index for info in loader.last_batch]
            seen += map(int, batch)
    assert sorted(seen) == ALL


def test_loop_of_len_batches_is_a_whole_pass_and_its_state_resumes_with_an_empty_one(data):
    loader = Loader(files=data, batch_size=100, shuffle=True)
    passes = [flat(take(loader, len(loader))) for _ in range(3)]
    assert all(sorted(seen) == ALL for seen in passes) and passes[0] != passes[1]
    (resumed,) = group(1, loader.state_dict(), files=data, batch_size=100, shuffle=True)
    assert (resumed.epoch, take(resumed), resumed.epoch) == (2, [], 3)
    loader.set_epoch(1)
    assert flat(take(loader, 3)) == passes[1][:300]
    loader.set_epoch(1)
    assert flat(take(loader)) == passes[1][300:]


def test_restart(serve, data):
    def second_loop(loader):
        take(loader, 2)
        return take(loader, 1)

    url = serve("--eval_dataset", data).url
    assert second_loop(Loader(files=data)) == second_loop(Loader(url, restart=True)) == [[0]]
    going_on = Loader(files=data, restart=False)
    assert second_loop(going_on) == [[2]]
    (resumed,) = group(1, going_on.state_dict(), files=data)
    assert [take(resumed, steps) for steps in (1, 2, 1)] == [[[3]], [[3], [4]], [[0]]]
    evaluation = Loader(url, dataset="eval")
    assert second_loop(evaluation) == [[2]]
    evaluation.set_epoch(0)
    assert second_loop(evaluation) == [[0]]


def test_skip_before_a_loop_in_one_and_into_later_passes(data):
    options = {"files": data, "batch_size": 300, "shuffle": True}
    unbroken = Loader(**options)
    steps = [batch for _ in range(4) for batch in take(unbroken)]
    for count in (1, 4, 5, 13):
        loader = Loader(**options)
        loader.skip(count)
        assert take(loader, 1) == [steps[count]]
    loader, seen = Loader(**options), []
    for batch in loader:
        seen.append(list(map(int, batch)))
        if len(seen) == 1:
            loader.skip(2)
    assert (seen, loader.epoch) == ([steps[0], steps[3]], 1)


def test_skip_to_the_end_of_a_pass_leaves_it_behind(data):
    loader, epochs = Loader(files=data, batch_size=300, shuffle=True), []
    loader.skip(4)
    for epoch in range(loader.epoch, 2):
        loader.set_epoch(epoch)
        epochs += [loader.last_batch[0].epoch for _ in loader]
    assert epochs == [1] * 4


def test_any_step_of_any_rank_can_be_listed_from_a_save_without_disturbing_the_job(serve):
    master = serve("--shuffle", "--passes=1")
    job = group(3, url=master.url, batch_size=10)
    global_steps(job, 2)
    state = job[0].state_dict()
    seen = take(job[2], 5)[-1]
    infos = job[2].last_batch
    assert [250 * int(Path(info.path).stem) + info.index for info in infos] == seen
    assert len({info.seed for info in infos}) == 10 and infos[0][2:4] == ("train", 0)
    wait_for(lambda: master.ledger()["done"] == 60)
    replay = group(3, state, url=master.url, batch_size=10, read_only=True)
    replay[2].skip(4)
    assert (take(replay[2], 1), replay[2].last_batch) == ([seen], infos)
    take(replay[0]), take(replay[0])
    assert (master.ledger()["done"], len(take(job[0]))) == (60, 32)


def test_seed_of_a_record_is_the_same_at_any_size_and_new_in_each_pass(data):
    def seeds(loaders):
        return {i[:2]: i.seed for loader in loaders for _ in loader for i in loader.last_batch}

    alone = group(1, files=data, batch_size=64, shuffle=True)
    first = seeds(alone)
    assert first == seeds(group(3, files=data, batch_size=5, shuffle=True))
    assert set(first.values()).isdisjoint(seeds(alone).values())


@pytest.mark.parametrize("through", ["GetCheckpoint", "state_dict"])
def test_independent_trainers_can_take_over_from_a_loader(serve, through):
    master = serve("--shuffle")
    loaders = group(3, url=master.url, batch_size=7)
    seen = flat(global_steps(loaders, 11))
    wait_for(lambda: master.ledger()["done"] == 231)
    saved = master.call("GetCheckpoint") if through == "GetCheckpoint" else loaders[0].state_dict()
    master.call("Restore", **saved)
    assert sorted(seen + master.drain()) == ALL


def test_damage_of_every_rank_reaches_a_durable_ledger(serve):
    for chunk in (2, 20):
        damage_chunk("data/3.rio", chunk)
    master = serve("--state_dir=state", "--max_skipped=20")
    first, second = group(2, url=master.url, batch_size=50)
    take(first), take(first, 1), take(second)
    master.restart()
    assert (master.status()["pass"] <= 1, master.status()["lost_records"]) == (True, 20)
    assert [entry["first_record"] for entry in master.call("ListSkipped")["skipped"]] == [20, 200]


def test_widespread_damage_is_counted_exactly_in_a_small_state_and_said_once_a_file(capfd):
    good = b"".join(struct.pack("<I", 1) + b"7" for _ in range(3))
    header = b"\x04\x03\x02\x01" + struct.pack("<4I", zlib.crc32(good), 0, len(good), 3)
    for name in "ab":
        Path(f"{name}.rio").write_bytes((header + good + header + good[:-1] + b"8") * 1000)
    options = {"files": "*.rio", "batch_size": 100, "shuffle": True, "max_skipped": None}
    loader = Loader(**options)
    seen = len(flat(take(loader, 70)))
    assert capfd.readouterr().err.count("skipping damaged records") == 2
    assert loader.skipped == 7000 - seen and len(loader.state_dict()["checkpoint"]) < 20000
    (resumed,) = group(1, loader.state_dict(), lanes=7, **options)
    assert (seen + len(flat(take(resumed, 50))), resumed.skipped) == (6000, 6000)


def test_training_goes_on_while_the_master_is_away_and_it_is_told_later(serve):
    master = serve("--shuffle")
    loader = Loader(master.url, 10, retry_for=0)
    batches = iter(loader)
    seen = take(batches, 3)
    master.kill()
    assert sorted(flat(seen + take(batches))) == ALL
    with pytest.raises(riomaster.Unavailable):
        take(loader)
    master.start()
    assert sorted(flat(take(loader))) == ALL
    wait_for(lambda: (master.status()["pass"], master.ledger()["done"]) == (1, 1000))


def test_failed_start_and_failed_read_can_be_tried_again(tmp_path):
    loader = Loader(files="data/*.rio", batch_size=10, restart=False, retry_for=0)
    with pytest.raises(riomaster.FileError, match="matches no data file"):
        take(loader)
    generate("data/a.rio", 500), generate("data/b.rio", 500, 500)
    assert len(loader) == 100
    os.rename("data/b.rio", "away")
    seen = []
    with pytest.raises(riomaster.FileError, match=r"b\.rio: cannot open"):
        seen += (int(record) for batch in loader for record in batch)
    os.rename("away", "data/b.rio")
    assert seen + flat(take(loader)) == ALL


@pytest.mark.parametrize("lanes", [None, 2000])
def test_well_compressed_data_keeps_to_the_budget_and_to_few_descriptors(lanes):
    """Each of 1,100 files has one chunk of 400 KB."""
    with riomaster.Writer("one", compressor="gzip", chunk_bytes=1 << 23) as writer:
        for _ in range(100):
            writer.write(bytes(4000))
    for i in range(1100):
        shutil.copy("one", f"{i}.rio")
    code = f"""
import itertools, pathlib, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
loader = riomaster.Loader(files="*.rio", batch_size=256, shuffle=True, lanes={lanes}, memory=5e7)
for _ in range(2):
    places = {{i[:2] for _ in itertools.islice(loader, 10) for i in loader.last_batch}}
print(len(places), pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    done = python(code)
    places, peak_kib = map(int, done.stdout.split())
    assert places == 2560 and peak_kib < 100 << 10


def test_large_chunks_after_small_ones_keep_to_the_budget():
    generate("a.rio", 200)
    with riomaster.Writer("one", compressor="gzip", chunk_bytes=16 << 20) as writer:
        for _ in range(100):
            writer.write(bytes(160_000))
    for i in range(90):
        shutil.copy("one", f"b{i}.rio")
    code = """
import pathlib, time
loop = iter(riomaster.Loader(files="*.rio", batch_size=8))
records = len(next(loop))
tasks = pathlib.Path("/proc/self/task")
while sum(") R" in (task / "stat").read_text() for task in tasks.iterdir()) > 1:
    time.sleep(0.01)  # Until the look-ahead has done all that it will.
records += sum(map(len, loop))
print(records, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    records, peak_kib = map(int, python(code).stdout.split())
    assert records == 9200 and peak_kib < 750 << 10


@pytest.mark.parametrize("limit", ["AS", "FSIZE"])
def test_works_under_ulimit(data, limit):
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_{limit}, (8 << 30, 8 << 30))
print(sum(map(len, riomaster.Loader(files="data", shuffle=True))))
"""
    assert python(code).stdout == "1000\n"


def test_many_lanes_in_compressed_tfrecord_files_keep_to_few_descriptors():
    Path("one").write_bytes(zlib.compress(WRITERS["tfrecord_plain"]([bytes(4096)]) * 1000))
    for i in range(120):
        shutil.copy("one", f"{i}.tfrecord.z")
    code = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
loader = riomaster.Loader(files="*.z", batch_size=600, shuffle=True, lanes=600, retry_for=0)
print(len({info[:2] for _ in loader for info in loader.last_batch}))
"""
    assert python(code).stdout == "120000\n"


def test_lanes_that_hold_only_parts_of_their_chunks_give_each_record_once():
    generate("a.rio", 100_000, 0, 25, "--record_bytes=4100")
    loader = Loader(files="a.rio", batch_size=1000, shuffle=True, lanes=8000)
    assert sorted(int(record[:6].split()[0]) for batch in loader for record in batch) == list(
        range(100_000)
    )


def test_state_of_one_rank_of_8192_is_small(start_master):
    master = start_master("--training_dataset", generate("a.rio", 2_000_000, 0, 1000), "--shuffle")
    state = None
    for ranks in (8192, 1000, 8191):
        loader = Loader(master.url, 4, ranks=ranks)
        if state:
            loader.load_state_dict(state)
        take(loader, 3)
        state = loader.state_dict()
    assert len(state["checkpoint"]) < 200
    wait_for(lambda: master.ledger()["done"] == 12 * (8192 + 1000 + 8191))


def test_released_and_golden_states_resume():
    options = {"files": GOLDEN / "v1/*.rio", "batch_size": 3}
    for state, rest in (("v1/checkpoint.txt", "v1/rest.txt"), ("v2/state.txt", "v2/rest.txt")):
        lanes = 1 if state.startswith("v1") else None
        (loader,) = group(1, {"checkpoint": (GOLDEN / state).read_text()}, lanes=lanes, **options)
        assert flat(take(loader)) == [
            int(line.split()[0]) for line in (GOLDEN / rest).read_text().splitlines()
        ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": "127.0.0.1:1", "files": "a"}, "not both"),
        ({"url": "127.0.0.1:1", "shuffle": True}, "shuffle needs files"),
        ({"files": []}, "at least one"),
        ({"files": "data", "lanes": 5, "ranks": 2}, "multiple of the 2 ranks"),
        ({"files": "data", "rank": 2, "ranks": 2}, "rank must be below"),
        ({"files": "data", "seed": -1}, "seed must be"),
        ({"files": "data", "batch_size": 1.5}, "batch_size must be"),
        ({"files": "data", "format": "csv"}, "unknown format"),
        ({"files": "data", "format": "mxnet"}, "its format is paddle"),
        ({"files": "data/*.rio", "seed": None}, "seed must be a whole number"),
        ({"files": "data/*.rio", "batch_size": None}, "batch_size must be a whole number"),
        ({"files": "data/*.rio", "path_map": {"/a": "/b"}}, "path_map needs a master"),
    ],
)
def test_bad_argument_is_named(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        take(Loader(**options))


def test_state_of_other_files_is_refused(data):
    (loader,) = group(1, Loader(files="data/0.rio").state_dict(), files=data)
    with pytest.raises(riomaster.InvalidArgument, match="files: 1 then, 4 now"):
        take(loader)
