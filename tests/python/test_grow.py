"""Datasets that grow, with riomaster.Loader."""

import collections
import itertools
import os
import random
import shutil
import uuid
from pathlib import Path

import pytest
import riomaster
from harness import GOLDEN, damage_chunk, generate, numbers
from riomaster import Loader


class Folder:
    """Numbered records in files whose names say nothing of their age."""

    def __init__(self, name="data", first=0, seed=0):
        self.name, self.first, self.end, self.rng = name, first, first, random.Random(seed)

    def add(self, records):
        path = f"{self.name}/{uuid.UUID(int=self.rng.getrandbits(128))}.rio"
        generate(path, records, first=self.end)
        self.end += records
        return path

    def numbers(self):
        return list(range(self.first, self.end))

    def copy_anew(self):
        """As onto another machine, so that no time tells the files' order."""
        os.rename(self.name, "before")
        shutil.copytree("before", self.name, copy_function=shutil.copy)
        shutil.rmtree("before")


@pytest.fixture
def folder():
    (made := Folder()).add(30)
    return made


@pytest.fixture(params=["files", "master"])
def source(request, folder, start_master):
    if request.param == "files":
        return {"files": "data/*.rio", "shuffle": True, "grow": True}
    return {"url": start_master("--training_dataset=data/*.rio", "--shuffle", "--grow").url}


def take(batches, steps=None):
    return [int(record) for batch in itertools.islice(batches, steps) for record in batch]


def test_new_files_join_at_the_next_pass_and_others_may_go(folder, source):
    loader = Loader(batch_size=10, **source)
    seen = take(loader, 1)
    second = folder.add(20)
    assert len(loader) == 3 and sorted(seen + take(loader)) == list(range(30))
    assert len(loader) == 5
    folder.add(10)
    assert sorted(take(loader)) == list(range(60))
    os.remove(second)
    assert sorted(take(loader)) == [*range(30), *range(50, 60)]


def test_skip_counts_later_passes_on_their_own_files(folder, source):
    take(loader := Loader(batch_size=10, **source), 1)
    folder.add(70)
    loader.skip(2 + 10 + 4)
    assert (loader.epoch, len(take(loader))) == (2, 60)


def test_without_grow_the_files_stay(folder):
    loader = Loader(files="data/*.rio")
    take(loader)
    folder.add(5)
    assert take(loader) == list(range(30))
    with pytest.raises(riomaster.InvalidArgument, match="grow needs files"):
        Loader("http://127.0.0.1:1", grow=True)


def test_ranks_agree_when_a_file_comes_between_their_starts(folder, source, capfd):
    loaders = [Loader(batch_size=4, rank=rank, ranks=3, **source) for rank in range(3)]
    for _ in range(4):
        expected, seen = folder.numbers(), []
        for loader in loaders:
            seen += take(loader)
            folder.add(7)
        assert sorted(seen) == expected
    assert not capfd.readouterr().err
    loaders.clear()
    del loader
    assert not list(Path(".cache").glob("*/*.choice"))


@pytest.mark.parametrize("closed", [[], [0], [1], [0, 1]])
def test_each_new_job_takes_the_files_that_are_there(folder, source, closed):
    kept = []
    for _ in range(3):
        kept.append(loaders := [Loader(rank=rank, ranks=2, **source) for rank in range(2)])
        expected, seen = folder.numbers(), []
        for loader in loaders:
            seen += take(loader)
            folder.add(5)
        assert sorted(seen) == expected
        for rank in closed:
            loaders[rank].close()


def test_rank_that_starts_after_the_other_has_gone_takes_its_files(folder, source):
    for _ in range(2):
        expected, seen = folder.numbers(), []
        for rank in range(3):
            with Loader(rank=rank, ranks=3, **source) as loader:
                seen += take(loader)
            folder.add(5)
        assert sorted(seen) == expected


def test_rank_that_is_many_passes_behind_takes_the_same_files(folder, source):
    ahead, behind = (Loader(batch_size=50, rank=rank, ranks=2, **source) for rank in range(2))
    halves = [take(ahead) for _ in range(40)]
    folder.add(5)
    assert [sorted(half + take(behind)) for half in halves] == [list(range(30))] * 40


def test_jobs_side_by_side_each_agree(folder):
    seen = [[], []]
    kept = []
    for rank, job in itertools.product(range(2), repeat=2):
        kept.append(Loader(files="data", grow=True, rank=rank, ranks=2))
        seen[job] += take(kept[-1])
        folder.add(5)
    assert [sorted(numbers) for numbers in seen] == [list(range(30))] * 2


def test_jobs_side_by_side_whose_ranks_come_crosswise_each_agree(folder, source):
    if "url" in source:
        source |= {"read_only": True}  # Or the one would supersede the other.
    loaders = {(job, r): Loader(rank=r, ranks=2, **source) for job in "ab" for r in range(2)}
    seen = {"a": [], "b": []}
    for job, rank in (("a", 0), ("b", 1), ("b", 0), ("a", 1)):
        seen[job].append((loop := iter(loaders[job, rank]), take(loop, 1)))
        folder.add(5)
    for ranks in seen.values():
        numbers = sorted(number for loop, first in ranks for number in first + take(loop))
        assert numbers == list(range(30))


@pytest.mark.parametrize("began", [[0], [1], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_rerun_of_a_job_that_died_as_a_pass_began_agrees(folder, source, began, order):
    def job():
        return [Loader(batch_size=2, rank=rank, ranks=3, **source) for rank in range(3)]

    dead = job()
    for rank in began:
        take(dead[rank], 1)
    for loader in dead:
        loader.close()
    loaders, seen = job(), []
    for rank in order:
        folder.add(6)
        seen += take(loaders[rank])
    assert sorted(seen) in (list(range(30)), list(range(36)))


@pytest.mark.parametrize(
    ("cache", "message"),
    [("other", "list of files of rank 0.*XDG_CACHE_HOME"), ("/dev/null", "cannot write")],
)
def test_rank_that_shares_no_cache_with_rank_0_is_refused(folder, monkeypatch, cache, message):
    options = {"files": "data", "grow": True, "ranks": 2, "retry_for": 0.1}
    take(first := Loader(**options), 1)
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath(cache))
    with pytest.raises(riomaster.Error, match=message):
        take(Loader(rank=1, **options))
    assert len(take(Loader(rank=1, read_only=True, **options))) == len(first)


@pytest.mark.parametrize("drop_last", [False, True])
def test_save_at_the_last_batch_needs_none_of_its_files(folder, source, drop_last):
    gone = folder.add(22)
    loader = Loader(batch_size=10, drop_last=drop_last, **source)
    states = [loader.state_dict() for _ in loader]
    os.remove(gone)
    folder.add(8)
    take(loader)
    (resumed := Loader(batch_size=10, drop_last=drop_last, **source)).load_state_dict(states[-1])
    assert (take(resumed), resumed.epoch) == ([], 1)
    assert len(take(resumed)) == (30 if drop_last else 38)
    resumed.load_state_dict(states[1])
    with pytest.raises(riomaster.Error, match="a file that its pass began with is gone"):
        take(resumed)
    resumed.set_epoch(1)
    assert len(take(resumed)) == (30 if drop_last else 38)


def test_master_restarts_without_the_files_of_a_loaders_last_pass(folder, start_master):
    gone = folder.add(20)
    master = start_master("--training_dataset=data", "--grow", "--state_dir=state")
    take(loader := Loader(master.url, 10))
    os.remove(gone)
    folder.add(5)
    master.restart()
    assert sorted(take(loader)) == [*range(30), *range(50, 55)]


def test_pattern_may_run_out_of_files(folder):
    old = Folder("old", 100).add(5)
    loader = Loader(files=["data/*.rio", "old/*.rio"], grow=True)
    assert len(take(loader)) == 35
    os.remove(old)
    Path("data/new.rio").write_bytes(Path(generate("whole", 4, first=30)).read_bytes())
    assert sorted(take(loader)) == list(range(34))


def test_temporary_name_waits():
    Path("text").mkdir()
    for name in ("a.jsonl", "b.jsonl.tmp"):
        Path("text", name).write_text('{"a": 1}\n')
    assert len(list(Loader(files="text", grow=True))) == 1


def test_dropped_source_that_returns_with_other_files_starts_again(folder):
    def mix(*names, state=None):
        files = {name: name for name in names}
        loader = Loader(files=files, weights=dict.fromkeys(names, 1), grow=True)
        state and loader.load_state_dict(state)
        take(loader, 4)
        return loader

    (other := Folder("other", 100)).add(5)
    state = mix("data", state=mix("data", "other").state_dict()).state_dict()
    other.add(5)
    assert mix("other", state=state).progress()["other"]["records"] == 6
    shutil.rmtree("other")
    other.add(7)
    assert mix("other", state=state).progress()["other"]["records"] == 4


@pytest.mark.parametrize("seed", range(6))
def test_any_history_ends_each_pass_on_the_files_that_it_began_with(start_master, seed):
    rng = random.Random(seed)
    (folder := Folder(seed=seed)).add(20)
    flags = ("--training_dataset=data/*.rio", "--shuffle", "--grow", "--fault_tolerance")
    master = start_master(*flags) if seed % 2 else None
    source = {"url": master.url} if master else {"files": "data", "shuffle": True, "grow": True}
    saves = [(None, 0, collections.Counter())]  # Each with its epoch, and what is left of that.
    for _ in range(14):
        for _ in range(rng.choice([0, 1, 30 if seed < 2 else 2])):
            folder.add(rng.randint(1, 25))
        if rng.random() < 0.3:
            folder.copy_anew()
        if master and rng.random() < 0.4:
            master.restart()
        state, epoch, left = rng.choice(saves[-3:])
        left = left.copy() or collections.Counter(folder.numbers())
        ranks, size = rng.randint(1, 4), rng.choice([2, 9, 100])
        loaders = [Loader(batch_size=size, rank=r, ranks=ranks, **source) for r in range(ranks)]
        steps = rng.choice([1, 3, None])
        for loader in loaders:
            state and loader.load_state_dict(state)
            seen = collections.Counter(take(loader, steps))
            assert seen <= left
            left -= seen
        assert steps or not left
        if steps and not left:
            loaders[0].set_epoch(epoch + 1)
        assert loaders[0].epoch == epoch + (not left)
        saves.append((loaders[0].state_dict(), loaders[0].epoch, left))
        for loader in loaders:
            loader.close()


def test_half_written_files_wait(folder, source, capfd):
    loader = Loader(batch_size=10, **source)
    take(loader)
    whole = Path(generate("whole.rio", 20, first=30)).read_bytes()
    Path("data/cut.rio").write_bytes(whole[:-3])
    Path("data/empty.rio").touch()
    with open("data/open.rio", "wb", buffering=0) as writing:
        writing.write(Path(generate("one.rio", 10, first=50)).read_bytes())
        seen = take(loader, 1)
        state = loader.state_dict()
        assert sorted(seen + take(loader)) == sorted(take(loader)) == list(range(30))
    if "files" in source:
        assert capfd.readouterr().err.count("waits for a later pass") == 3
    Path("data/cut.rio").write_bytes(whole)
    generate("data/empty.rio", 5, first=60)
    assert sorted(take(loader)) == list(range(65))
    (resumed := Loader(batch_size=7, **source)).load_state_dict(state)
    assert sorted(seen + take(resumed)) == list(range(30))


@pytest.mark.parametrize(
    ("format", "text", "joins"),
    [
        ("jsonl", '{"a": 2}\n{"a": {"b": "}"}', False),
        ("jsonl", '{"a', False),
        ("jsonl", '{"a": 2}\n{"a": 3}', True),
        ("jsonl", '\ufeff{"a": 2}\r\n{"a": 3}\r\n\r\n', True),
        ("lines", "two\nthr", False),
        ("lines", "two\nthree\n", True),
    ],
)
def test_text_waits_if_its_last_line_may_be_cut(format, text, joins):
    Path("a.jsonl").write_text('{"a": 1}')
    loader = Loader(files="*.jsonl", format=format, grow=True)
    assert len(list(loader)) == 1
    Path("b.jsonl").write_text(text, encoding="utf-8")
    assert len(list(loader)) == (3 if joins else 1)


def test_pass_whose_files_are_gone_is_refused(folder, source):
    second = folder.add(20)
    take(loader := Loader(**source), 1)
    os.remove(second)
    folder.add(21)
    take(Loader(**source), 1)
    (resumed := Loader(**source)).load_state_dict(loader.state_dict())
    with pytest.raises(riomaster.Error, match="records: 50 then, 51 now"):
        take(resumed)


def test_damage_of_an_earlier_pass_keeps_its_file(folder, start_master):
    damage_chunk(damaged := folder.add(20), 1)
    master = start_master("--training_dataset=data/*.rio", "--shuffle", "--grow")
    loader = Loader(master.url, 10, max_skipped=10)
    for _ in range(3):
        take(loader)
        for _ in range(3):
            folder.add(40)
    listed = [(s["pass"], s["path"], s["records"]) for s in master.call("ListSkipped")["skipped"]]
    assert listed == [(epoch, os.path.abspath(damaged), 10) for epoch in range(3)]


def test_objects_join(filled):
    loader = Loader(files=f"{filled.url}/data/*.rio", batch_size=100, grow=True, restart=False)
    seen = take(loader, 1)
    filled.upload(generate("data/1b.rio", 5, first=1000))
    resumed = Loader(files=f"{filled.url}/data/*.rio", batch_size=100, grow=True)
    resumed.load_state_dict(loader.state_dict())
    assert seen + take(resumed) == list(range(1000))
    assert sorted(take(resumed)) == list(range(1005))


@pytest.mark.parametrize("seed", range(6))
def test_sources_of_a_mix_grow_at_their_own_passes(start_master, tmp_path, seed):
    rng = random.Random(seed)
    folders = {"a": Folder("a", seed=seed), "b": Folder("b", 100000, seed)}
    sizes = {
        name: [folder.add(rng.randint(2, 30)) and folder.end] for name, folder in folders.items()
    }
    source = {"files": {name: name for name in folders}, "shuffle": True, "grow": True}
    if seed % 2:
        master = start_master("--data_root", tmp_path, "--shuffle", "--grow", "--fault_tolerance")
        for name in folders:
            master.call("SetDataset", name=name, globs=[name])
        source = {"url": master.url}
    seen, ends, state = collections.defaultdict(list), {}, None

    def run(ranks, steps, size):
        weights = {name: rng.randint(1, 4) for name in folders}
        options = source | {"weights": weights, "ranks": ranks, "batch_size": size}
        loaders = [Loader(rank=rank, **options) for rank in range(ranks)]
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        loops = list(map(iter, loaders))
        for _ in range(steps):
            before = {name: folder.end for name, folder in folders.items()}
            for loader, loop in zip(loaders, loops, strict=True):
                for record, info in zip(next(loop), loader.last_batch, strict=True):
                    seen[info.source, info.epoch].append(int(record))
                    ends.setdefault((info.source, info.epoch), before[info.source])
                if rng.random() < 0.05:
                    (folder := folders[name := rng.choice("ab")]).add(rng.randint(1, 9))
                    sizes[name].append(folder.end)
        saved = loaders[-1].state_dict()
        for loader in loaders:
            loader.close()
        return saved

    for _ in range(8):
        state = run(rng.randint(1, 3), rng.randint(1, 25), rng.randint(1, 8))
        if seed % 2 and rng.random() < 0.5:
            master.restart()
    begun = set(seen)
    run(1, 1, 2000)
    for name, epoch in begun:
        end = folders[name].first + len(seen[name, epoch])
        assert sorted(seen[name, epoch]) == list(range(folders[name].first, end))
        assert end in sizes[name] and end >= ends[name, epoch]


def test_golden_state_goes_on_with_the_files_that_its_pass_began_with():
    loader = Loader(files=GOLDEN / "v1/*.rio", batch_size=4, shuffle=True, grow=True)
    state = {"checkpoint": (GOLDEN / "grow-v1/state.txt").read_text()}
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    rest = [int(record.split()[0]) for batch in loader for record in batch]
    assert rest == numbers((GOLDEN / "grow-v1/rest.txt").read_text())
    assert sum(map(len, loader)) == 60


def test_ranks_of_a_mix_agree_on_new_files_after_one_has_looked_and_all_have_reset(folder):
    options = {"files": {"a": "data"}, "weights": {"a": 1}, "grow": True, "shuffle": True}
    ranks = [Loader(batch_size=2, rank=rank, ranks=2, **options) for rank in (0, 1)]
    next(iter(ranks[0]))
    for loader in ranks:
        loader.reset()
    loops, seen = list(map(iter, ranks)), []
    for _ in range(20):
        for loader, loop in zip(ranks, loops, strict=True):
            seen += zip(next(loop), [info.epoch for info in loader.last_batch], strict=True)
            folder.add(1)
    assert len(set(seen)) == 80 and ranks[0].state_dict() == ranks[1].state_dict()
