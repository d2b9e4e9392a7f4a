"""Local copies: a full shuffle of any format within the budget, whatever happens to the cache."""

import fcntl
import itertools
import json
import os
import random
import shutil
import signal
import stat
import statistics
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import pytest
import riomaster
from frameworks import need
from harness import PATIENCE, ROOT, damage_chunk, generate, run, wait_for
from ranks import run_ranks
from shards import put

RECORDS, CLASSES, BATCH = 24_000, 100, 64
SMALL = 16 << 20  # The least memory, so that small files count as large.


def line(number, letter=b"x"):
    noise = random.Random(number).randbytes(200).hex().encode()
    return b'{"n": %6d, "text": "%s%s"}\n' % (number, noise, letter * 1000)


def write(kind="jsonl.gz", letter=b"x"):
    """Two files of 17 MB, sorted by class."""
    for half in range(2):
        numbers = range(half * RECORDS // 2, (half + 1) * RECORDS // 2)
        lines, path = [line(number, letter) for number in numbers], Path(f"d/{half}.{kind}")
        if kind == "parquet":
            pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")

            path.parent.mkdir(exist_ok=True)
            parquet.write_table(pyarrow.Table.from_pylist(list(map(json.loads, lines))), path)
        else:
            put(path, b"".join(lines))


def number_of(record):
    return record["n"] if isinstance(record, dict) else int(record[6:12])


def loader_of(files="d", **options):
    options = {"batch_size": BATCH, "shuffle": True, "memory": SMALL} | options
    return riomaster.Loader(files=files, transform=number_of, **options)


def epoch(loader, steps=None):
    return [number for batch in itertools.islice(loader, steps) for number in batch]


def copies():
    return sorted(Path(".cache/riomaster").glob(".copies-*/*-*"))


def share_of_classes(loader):
    batches = [batch for batch in loader if len(batch) == BATCH]
    ours = statistics.mean(len({n * CLASSES // RECORDS for n in batch}) for batch in batches)
    return ours / (CLASSES * (1 - (1 - 1 / CLASSES) ** BATCH))


@pytest.mark.parametrize("ranks", [1, 16])
@pytest.mark.parametrize("kind", ["jsonl.gz", "jsonl.zst", "parquet"])
def test_two_large_sorted_files_shuffle_fully(kind, ranks):
    write(kind)
    loaders = [loader_of(rank=rank, ranks=ranks, memory=None) for rank in range(ranks)]
    assert sorted(n for loader in loaders for n in epoch(loader)) == list(range(RECORDS))
    assert share_of_classes(loaders[-1]) > 0.9


def test_a_small_dataset_in_a_bucket_shuffles_fully(bucket):
    write("jsonl")
    assert share_of_classes(loader_of(bucket.upload("d"), rank=1, ranks=4, memory=None)) > 0.9


def test_each_epoch_has_a_new_order_within_one_file():
    write()
    loader = loader_of("d/0.jsonl.gz", lanes=1)
    first, second = epoch(loader), epoch(loader)
    assert sorted(first) == sorted(second) == list(range(RECORDS // 2))
    assert first != second and first != sorted(first)


def test_each_byte_of_a_compressed_file_is_decoded_once_for_all_ranks_and_epochs():
    write()
    loaders = [loader_of(rank=rank, ranks=2) for rank in range(2)]
    assert sum(len(epoch(loader)) for loader in loaders * 2) == 2 * RECORDS
    stored = sum(path.stat().st_size for path in Path("d").iterdir())
    assert sum(loader.stats()["bytes_read"] for loader in loaders) < 2 * stored


def cut_each(files):
    for file in files:
        os.truncate(file, file.stat().st_size // 2)


def flip_in_each(files):
    for file in files:
        data = bytearray(file.read_bytes())
        for at in range(20, len(data), 50_000):
            data[at] ^= 1
        with open(file, "r+b") as same:
            same.write(data)


def remove_the_folder(files):
    shutil.rmtree(files[0].parent)


@pytest.mark.parametrize("harm", [cut_each, flip_in_each, remove_the_folder])
@pytest.mark.parametrize("remote", [False, True])
def test_harm_to_the_cache_costs_only_time(request, harm, remote):
    write()
    files = request.getfixturevalue("bucket").upload("d") if remote else "d"
    expected = epoch(loader_of(files))
    harm(copies())
    loader = loader_of(files)
    before = epoch(loader, 100)
    harm(copies())
    assert before + epoch(loader) == expected


def test_the_order_is_the_same_without_a_cache_and_with_a_full_one():
    write()
    without = epoch(loader_of(cache=False))
    assert not copies()
    assert epoch(loader_of(cache_bytes=30e6)) == without
    assert sum(file.stat().st_size for file in copies()) <= 30e6
    Path("file").touch()
    assert epoch(loader_of(cache="file/below")) == epoch(loader_of()) == without


@pytest.mark.parametrize("remote", [False, True])
def test_a_copy_is_never_stale(request, remote):
    for letter in (b"x", b"y"):
        write(letter=letter)
        files = request.getfixturevalue("bucket").upload("d") if remote else "d"
        loader = riomaster.Loader(files=files, batch_size=BATCH, shuffle=True)
        assert {record[-3:-2] for batch in loader for record in batch} == {letter}


def test_a_resume_at_another_size_gives_the_rest():
    write()
    loaders = [loader_of(rank=rank, ranks=3) for rank in range(3)]
    before = [n for loader in loaders for n in epoch(loader, 31)]
    after = []
    for rank in range(2):
        resumed = loader_of(rank=rank, ranks=2, cache=False)
        resumed.load_state_dict(loaders[0].state_dict())
        after += epoch(resumed)
    assert sorted(before + after) == list(range(RECORDS))


READ = """import riomaster, sys
loader = riomaster.Loader(files="d", batch_size=64, shuffle=True, rank=int(sys.argv[1]), ranks=3)
print(*(int(record[6:12]) for batch in loader for record in batch))"""


def test_ranks_share_copies_and_a_kill_leaves_none_half_made(spawn):
    write()

    def start(rank):
        return spawn([sys.executable, "-c", READ, str(rank)], stdout=subprocess.PIPE)

    killed = start(0)
    wait_for(copies)
    killed.send_signal(signal.SIGKILL)
    ranks = [start(rank) for rank in range(3)]
    printed = b"".join(rank.communicate(timeout=PATIENCE)[0] for rank in ranks)
    assert sorted(map(int, printed.split())) == list(range(RECORDS))
    assert len(copies()) == 2


def test_a_process_that_was_stopped_while_it_made_a_copy_holds_nobody_up():
    write()
    expected = epoch(loader_of())
    with open(copies()[0], "wb") as half_made:
        fcntl.flock(half_made, fcntl.LOCK_EX)
        assert epoch(loader_of()) == expected


def test_no_room_for_a_copy_that_the_shuffle_needs_is_an_error(monkeypatch):
    noise = random.Random(0).randbytes(40_000_000).hex().encode()
    put(
        "d/0.jsonl.zst",
        b"".join(b'"%s"\n' % noise[at : at + 2000] for at in range(0, 8 * 10**7, 2000)),
    )
    monkeypatch.setenv("TMPDIR", "missing")
    with pytest.raises(riomaster.Error, match="neither the cache nor TMPDIR has room"):
        next(iter(riomaster.Loader(files="d", shuffle=True, cache=False)))


def test_it_says_where_it_writes_and_the_command_shows_and_clears_that(capfd):
    write()
    epoch(loader_of(), 1), epoch(loader_of(), 1)
    folder = copies()[0].parent.absolute()
    assert capfd.readouterr().err == f"riomaster: keeping local copies in {folder}, up to 64 GiB\n"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert f"in {folder}\n".encode() in run("riomaster", "cache")
    run("riomaster", "cache", "--clear")
    assert not copies()


def test_a_folder_that_others_can_write_to_is_not_used():
    write()
    (folder := Path(f"shared/.copies-{os.geteuid()}")).mkdir(parents=True)
    folder.chmod(0o777)
    assert len(epoch(loader_of(cache="shared"))) == RECORDS
    assert not list(folder.iterdir())


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "parquet"])
def test_indexing_and_three_epochs_fetch_the_data_once(bucket, kind):
    write(kind)
    loader = loader_of(bucket.upload("d"), memory=None)
    assert [len(epoch(loader)) for _ in range(3)] == [RECORDS] * 3
    assert bucket.bytes_sent() < 1.1 * sum(path.stat().st_size for path in Path("d").iterdir())


def test_an_index_file_takes_one_request_after_it_is_found(bucket):
    write()
    bucket.upload("d")
    len(loader_of(bucket.index("d")))
    assert sum("all.index" in request.target for request in bucket.proxy.requests) == 2


def write_many(kind):
    for file in range(16):
        put(f"d/{file}.{kind}", b"".join(map(line, range(3200))))
    return sum(path.stat().st_size for path in Path("d").iterdir())


def test_an_unpacked_copy_is_not_kept_beside_the_stored_bytes(bucket):
    stored, expected = write_many("jsonl.gz"), epoch(loader_of())
    unpacked = sum(file.stat().st_blocks * 512 for file in copies())
    remove_the_folder(copies())
    bucket.upload("d")
    loader = loader_of(bucket.index("d"))
    assert epoch(loader) == expected
    assert sum(file.stat().st_blocks * 512 for file in copies()) < unpacked + stored / 4
    bucket.proxy.requests.clear()
    assert len(epoch(loader)) == len(expected) and not bucket.proxy.requests


def test_data_that_fits_only_as_it_is_stored_is_fetched_once(bucket):
    stored = write_many("jsonl.gz")
    bucket.upload("d")
    loader = loader_of(bucket.index("d"), cache_bytes=40e6, lanes=2)
    assert [len(epoch(loader)) for _ in range(3)] == [51_200] * 3
    assert bucket.bytes_sent() < 1.1 * stored


def test_an_index_file_among_the_data_is_not_fetched(bucket):
    write()
    run("riomaster", "index", "d", "--output", "d/all.index")
    os.truncate("d/all.index", 4 << 20)
    assert len(loader_of(bucket.upload("d"))) == RECORDS // BATCH
    assert sum(one.sent for one in bucket.proxy.requests if "all.index" in one.target) < 1 << 20


RUN_AGAIN = """import riomaster, sys
print(sum(map(len, riomaster.Loader(files=sys.argv[1], batch_size=64, shuffle=True))))"""


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz"])
def test_a_new_process_checks_its_copies_all_at_once_or_by_the_listing(bucket, kind):
    write_many(kind)
    folder, index = bucket.upload("d"), bucket.index("d")

    def requests_of_a_run(files):
        bucket.proxy.requests.clear()
        command = [sys.executable, "-c", RUN_AGAIN, files]
        assert subprocess.check_output(command, timeout=2 * PATIENCE) == b"51200\n"
        return [request for request in bucket.proxy.requests if "/d/" in request.target]

    assert all(request.sent > 1 for request in requests_of_a_run(index))
    requests_of_a_run(folder)
    assert not requests_of_a_run(folder + "/")
    # The first is asked for alone, to measure it. The next eight get no answer one by one.
    together, count = threading.Barrier(8, timeout=PATIENCE), itertools.count()

    def serve(request):
        if "/d/" in request.target and 1 <= next(count) <= 8:
            together.wait()
        request.forward()

    bucket.proxy.serve = serve
    checks = requests_of_a_run(index)
    assert len({one.target for one in checks}) == 16 and all(one.sent == 1 for one in checks)
    assert not together.broken


def test_passes_over_data_that_does_not_fit_still_hit(bucket):
    write("jsonl")
    loader = loader_of(bucket.upload("d"), cache_bytes=18e6, lanes=1)
    epoch(loader)
    bucket.proxy.requests.clear()
    assert len(epoch(loader)) == RECORDS
    assert bucket.bytes_sent() < 0.7 * sum(path.stat().st_size for path in Path("d").iterdir())


PEAK = """import pathlib, riomaster, sys
try:
    import pyarrow.parquet
except ImportError:
    pass
def kib(name):
    return int(pathlib.Path("/proc/self/status").read_text().split(name)[1].split()[0])
idle = kib("VmRSS:")
files, memory, columns = sys.argv[1], int(sys.argv[2]) << 20, sys.argv[3:] or None
loader = riomaster.Loader(files=files, batch_size=8, shuffle=True, memory=memory, columns=columns)
print(sum(map(len, loader)), (kib("VmHWM:") - idle) >> 10)"""


def records_and_mib(files="d", mib=128, columns=()):
    command = [sys.executable, "-c", PEAK, files, str(mib), *columns]
    printed = subprocess.check_output(command, timeout=PATIENCE)
    return map(int, printed.split())


def test_large_records_after_small_ones_keep_to_the_budget():
    large = b'"%s"\n' % (b"x" * 1_000_000)
    for number in range(2):
        put(f"d/{number}.jsonl.zst", b"1\n" * 5000 + large * 200)
    records, mib = records_and_mib()
    assert records == 10_400 and mib < 160


@pytest.mark.parametrize(
    ("repeats", "options"),
    [
        (True, {}),
        (False, {}),
        (False, {"use_dictionary": False, "compression": "zstd"}),
        (False, {"write_batch_size": 8}),
    ],
)
def test_parquet_rows_of_a_megabyte_keep_to_the_budget(repeats, options):
    pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    rows = [(0 if repeats else n).to_bytes(4, "big") * 250_000 for n in range(600)]
    Path("d").mkdir()
    parquet.write_table(pyarrow.table({"image": rows}), "d/0.parquet", **options)
    records, mib = records_and_mib()
    assert records == 600 and mib < 160


def test_many_parquet_columns_keep_to_the_budget():
    pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    Path("d").mkdir()
    table = pyarrow.table(dict.fromkeys(map(str, range(150)), pyarrow.array(range(100_000))))
    parquet.write_table(table, "d/0.parquet")
    records, mib = records_and_mib()
    assert records == 100_000 and mib < 160


def one_row_of_tokens(record):
    return [number_of(record) + 1] * 500


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz"])
def test_packed_rows_of_large_records_shuffle_fully(kind, cache, capfd):
    put(f"d/0.{kind}", b"".join(line(n, b"x" * 30) for n in range(2400)))
    options = {"files": "d", "batch_size": 16, "shuffle": True, "pack": 512, "cache": cache}
    options |= {"transform": one_row_of_tokens}
    loader, batches = riomaster.Loader(**options, memory=SMALL), []
    for batch in loader:
        batches.append([int(token) - 1 for token in batch["input_ids"][:, 0]])
        assert batches[-1] == [info.index for info in loader.last_batch]
    assert sorted(n for batch in batches for n in batch) == list(range(2400))
    assert statistics.mean(len({n // 240 for n in batch}) for batch in batches) > 7.3
    assert "draws from" not in capfd.readouterr().err
    with_memory = riomaster.Loader(**options | {"lanes": 48})
    assert [list(batch["input_ids"][:, 0] - 1) for batch in with_memory] == batches


def bytes_read_in_a_pass(loader):
    sum(1 for _ in loader)
    return loader.stats()["bytes_read"]


def test_a_long_document_or_a_small_cache_does_not_multiply_the_reading():
    lines = [line(n, b"x" * (4000 if n == 77 else 30)) for n in range(2400)]
    size = put("d/0.jsonl", b"".join(lines)).stat().st_size
    options = {"files": "d", "batch_size": 16, "shuffle": True, "lanes": 48, "pack": 32}
    options |= {"transform": lambda record: [1] * (len(record) // 1000), "cache_bytes": 8e6}
    assert bytes_read_in_a_pass(riomaster.Loader(**options, memory=SMALL)) < 5 * size


def test_packing_in_file_order_needs_no_copy(capfd):
    noise = random.Random(0)
    put(
        "d/0.jsonl.gz",
        b"".join(b'{"a": "%s"}\n' % noise.randbytes(10**5).hex().encode() for _ in range(200)),
    )
    loader = riomaster.Loader(files="d", pack=64, transform=lambda _: [1] * 32, memory=SMALL)
    assert sum(1 for _ in loader) == 100 and not copies()
    assert "draws from" not in capfd.readouterr().err


def test_a_mix_with_a_master_gives_the_same_rows_with_little_memory(start_master):
    for name in "ab":
        generate(f"{name}.rio", 1200, 0, 20, "--record_bytes=30000", "--compressor=none")
    master = start_master("--training_dataset=a.rio", "--eval_dataset=b.rio", "--shuffle")
    options = {"weights": {"train": 2, "eval": 1}, "lanes": 48, "rank": 1, "ranks": 2, "pack": 8}
    options |= {"transform": lambda record: [record[-1] + 1] * 8, "read_only": True}

    def rows(memory):
        loader = riomaster.Loader(master.url, 16, **options, memory=memory)
        batches = itertools.islice(loader, 100)
        return [(batch["input_ids"].tolist(), loader.last_batch) for batch in batches]

    assert rows(SMALL) == rows(None)


def test_large_records_that_grow_give_the_same_rows_with_little_memory():
    options = {"files": "d", "batch_size": 16, "shuffle": True, "lanes": 48, "grow": True}
    options |= {"pack": 512, "transform": one_row_of_tokens}
    Path("d").mkdir()
    loaders = [riomaster.Loader(**options, memory=memory) for memory in (SMALL, None)]
    for files in (1, 2):
        numbers = range((files - 1) * 1200, files * 1200)
        put(f"d/{files}.jsonl", b"".join(line(n, b"x" * 30) for n in numbers))
        little, much = ([n for one in each for n in one["input_ids"][:, 0]] for each in loaders)
        assert little == much and sorted(little) == list(range(1, numbers.stop + 1))


def test_damage_costs_the_same_rows_with_little_memory():
    generate("a.rio", 2400, 0, 20, "--record_bytes=30000", "--compressor=none")
    damage_chunk("a.rio", 7)
    options = {"files": "a.rio", "batch_size": 16, "shuffle": True, "lanes": 48, "max_skipped": 20}

    def indices(memory):
        loader = riomaster.Loader(**options, pack=8, transform=lambda _: [1] * 8, memory=memory)
        return [[info.index for info in loader.last_batch] for _ in loader]

    assert (batches := indices(SMALL)) == indices(None)
    assert sorted(n for batch in batches for n in batch) == [*range(140), *range(160, 2400)]


@pytest.mark.parametrize("columns", [[], ["text"]])
def test_small_row_groups_in_a_bucket_keep_to_the_budget(bucket, columns):
    pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    Path("d").mkdir()
    table = pyarrow.table({"text": [b"%07d " % n * 320 for n in range(30_000)]})
    for number in range(12):
        parquet.write_table(table, f"d/{number}.parquet", row_group_size=1000)
    url = bucket.upload("d")
    index = bucket.index("d")
    for files in (url, url, index):  # Fetched, copied, and copied but yet to be checked.
        records, mib = records_and_mib(files, 512, columns)
        assert records == 360_000 and mib < 640


def test_a_large_footer_is_not_read_for_each_row_group():
    pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    Path("d").mkdir()
    columns = {name: range(RECORDS) for name in "nabcdefg"}
    parquet.write_table(pyarrow.table(columns), "d/0.parquet", row_group_size=8)
    loader = loader_of()
    assert len(set(epoch(loader, 30))) == 30 * BATCH
    assert loader.stats()["bytes_read"] < 3 * os.path.getsize("d/0.parquet")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memory": 512}, "memory is in bytes"),
        ({"cache_bytes": "1GB"}, "cache_bytes"),
        ({"cache": "s3://b/cache"}, "a folder on this machine"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(riomaster.InvalidArgument, match=words):
        loader_of(**options)


@pytest.mark.parametrize("name", ["in_file_order", "in_blocks"])
def test_golden_states_finish_their_pass_in_its_order(name):
    golden = ROOT / "tests/golden/streamed-v1"
    saved = json.loads((golden / f"{name}.json").read_text())
    loader = loader_of(golden / "*.gz", memory=None)
    loader.load_state_dict(saved)
    assert zlib.crc32(repr(epoch(loader)).encode()) == saved["rest"]
    fresh = loader_of(golden / "*.gz", memory=None, lanes=240)
    fresh.set_epoch(1)
    assert epoch(loader) == epoch(fresh)


def test_sources_of_a_mix_keep_their_own_orders():
    pyarrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    sizes = {"a": 900, "b": 1300}
    for name, rows in sizes.items():
        table = pyarrow.Table.from_pylist([json.loads(line(n)) for n in range(8 * rows)])
        parquet.write_table(table, f"{name}.parquet", row_group_size=rows)
    loader = loader_of({name: f"{name}.parquet" for name in sizes}, weights=sizes)
    seen = {name: [] for name in sizes}
    for batch in itertools.islice(loader, 400):
        for number, info in zip(batch, loader.last_batch, strict=True):
            assert number == info.index
            seen[info.source] += [number] * (info.epoch == 0)
    assert all(sorted(seen[name]) == list(range(8 * rows)) for name, rows in sizes.items())


def loop_with_its_own_memory(rank):
    from riomaster.torch import DataLoader

    with pytest.raises(riomaster.InvalidArgument, match="memory"):
        list(DataLoader(files="d", shuffle=True, memory=SMALL << rank))


def test_ranks_must_have_the_same_memory():
    put("d/0.jsonl", line(0))
    run_ranks(2, loop_with_its_own_memory)


def test_one_large_file_among_small_ones_is_shuffled():
    put("d/25a.jsonl.gz", b"".join(map(line, range(5000))))
    for small in range(50):
        put(f"d/{small:02}.jsonl", line(5000 + small) * 100)
    of_large = [number for number in epoch(loader_of(lanes=1)) if number < 5000]
    assert sorted(of_large) == list(range(5000)) != of_large


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz"])
def test_an_object_that_is_no_longer_that_of_its_index_file_is_an_error(bucket, kind):
    write(kind)
    bucket.upload("d")
    code = f"import riomaster; list(riomaster.Loader(files={bucket.index('d')!r}, shuffle=True))"
    subprocess.run([sys.executable, "-c", code], check=True)
    write(kind, b"y")
    bucket.upload("d")
    assert b"replaced" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def never_answer(request):
    request.exchange.close_connection = True
    request.exchange.connection.settimeout(PATIENCE)
    request.exchange.connection.recv(1)


def test_a_check_that_was_called_off_does_not_vouch_for_a_copy(bucket):
    write("jsonl")
    bucket.upload("d")
    index = bucket.index("d/0.jsonl")
    subprocess.run([sys.executable, "-c", RUN_AGAIN, index], check=True)
    write("jsonl", b"y")
    bucket.upload("d")
    bucket.proxy.serve = lambda one: never_answer(one) if "/d/" in one.target else one.forward()
    with loader_of(index, timeout=0.5) as loader, pytest.raises(riomaster.Error, match="timed out"):
        epoch(loader)
    wait_for(lambda: not bucket.proxy.open)
    bucket.proxy.serve = lambda one: one.forward()
    with pytest.raises(riomaster.Error, match="replaced"):
        epoch(loader_of(index))


def test_a_link_in_place_of_the_folder_is_not_followed(capfd):
    write()
    Path("mine").mkdir(0o700), Path("mine/thesis").write_bytes(bytes(10**7))
    os.utime("mine/thesis", (0, 0))
    Path("shared").mkdir(), Path(f"shared/.copies-{os.geteuid()}").symlink_to("../mine")
    assert len(epoch(loader_of(cache="shared", cache_bytes=25e6))) == RECORDS
    run("riomaster", "cache", "--cache=shared", "--clear")
    assert os.listdir("mine") == ["thesis"] and "no local copies" in capfd.readouterr().err
