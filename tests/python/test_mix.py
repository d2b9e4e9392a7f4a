"""Mixes of datasets, with riomaster.Loader."""

import collections
import gzip
import itertools
import random
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import riomaster
from harness import ROOT, Refused, damage_chunk, generate, wait_for
from mixes import APART, Passes, make_sources, with_datasets
from riomaster import Loader

SIZES = {"web": 700, "code": 90, "tiny": 3, "late": 41}
WEIGHTS = {"web": 0.6, "code": 0.3, "tiny": 0.1}


@pytest.fixture
def files():
    return make_sources(**SIZES)


@pytest.fixture
def mix_master(files, start_master, tmp_path):
    return with_datasets(start_master("--data_root", tmp_path, "--shuffle"), files)


def mix(weights=WEIGHTS, state=None, url=None, **options):
    of_files = {"files": {name: f"{name}/*.rio" for name in weights}, "shuffle": True}
    loader = Loader(
        url, weights=weights, **{"batch_size": 10} | ({} if url else of_files) | options
    )
    if state:
        loader.load_state_dict(state)
    return loader


def take(loader, steps):
    return [list(map(int, batch)) for batch in itertools.islice(loader, steps)]


def global_steps(ranks, steps, **options):
    each = [take(mix(rank=rank, ranks=ranks, **options), steps) for rank in range(ranks)]
    return [sorted(itertools.chain(*step)) for step in zip(*each, strict=True)]


def shares(numbers):
    counts = collections.Counter(list(SIZES)[number // APART] for number in numbers)
    return {name: counts[name] / len(numbers) for name in WEIGHTS}


@pytest.mark.parametrize(
    ("ranks", "batch_size", "lanes"), [(1, 64, None), (8, 8, None), (32, 2, None), (2, 32, 480)]
)
def test_the_run_and_every_global_batch_are_close_to_the_weights(files, ranks, batch_size, lanes):
    steps = global_steps(ranks, 313, batch_size=batch_size, lanes=lanes)
    assert {len(step) for step in steps} == {64}
    assert shares(list(itertools.chain(*steps))) == pytest.approx(WEIGHTS, abs=0.005)
    for step in steps:
        assert shares(step) == pytest.approx(WEIGHTS, abs=4 / 64)


def random_weights(rng):
    weights = {name: rng.choice([0, 0.01, 1, 2, 7]) for name in SIZES if rng.random() < 0.8}
    return weights if any(weights.values()) else random_weights(rng)


@pytest.mark.parametrize("seed", range(12))
def test_any_history_gives_each_record_once_in_each_pass(mix_master, seed):
    rng = random.Random(seed)
    passes, state, weights = Passes(**SIZES), None, WEIGHTS

    def run(ranks, steps, weights, **options):
        loaders = [mix(weights, state, rank=r, ranks=ranks, **options) for r in range(ranks)]
        for loader in loaders:
            for batch in itertools.islice(loader, steps):
                passes.add(batch, loader.last_batch)
        saved = rng.choice(loaders).state_dict()
        for loader in loaders:
            assert loader.progress() == passes.progress(weights)
            take(loader, rng.randrange(3))  # Lost with the kill.
            loader.close()
        return saved

    for _ in range(12):
        weights = random_weights(rng) if rng.random() < 0.6 else weights
        ranks = rng.randint(1, 7)
        state = run(
            ranks,
            rng.choice([0, 1, 2, 9, 40]),
            weights,
            batch_size=rng.choice([1, 3, 16]),
            lanes=rng.choice([None, None, ranks * rng.randint(1, 9)]),
            url=rng.choice([None, mix_master.url]),
        )
    for name in SIZES:
        state = run(1, 1, {name: 1}, batch_size=500)
        passes.check_none_left_out(name)


def test_resume_and_skip_give_the_batches_of_an_unbroken_run(files):
    unbroken = take(mix(), 90)
    take(first := mix(), 37)
    assert take(mix({"tiny": 1, "code": 3, "web": 6}, first.state_dict()), 53) == unbroken[37:]
    (skipping := mix()).skip(50)
    assert take(skipping, 20) + take(skipping, 20) == unbroken[50:]
    skipping.set_epoch(3)
    assert skipping.epoch == 0 and sum(s["records"] for s in skipping.progress().values()) == 900
    skipping.reset()
    assert take(skipping, 5) == unbroken[:5] != take(mix(seed=1), 5)
    again = mix(restart=True)
    assert take(again, 5) == take(again, 5) == unbroken[:5]


def test_fixed_lanes_give_the_same_steps_on_any_ranks_and_through_a_master(mix_master):
    steps = global_steps(1, 40, batch_size=24, lanes=16)
    assert steps == global_steps(4, 40, batch_size=6, lanes=16)
    assert steps == global_steps(2, 40, batch_size=12, lanes=16, url=mix_master.url)


def test_each_pass_has_its_own_shuffle_and_seeds(files):
    loader = mix({"code": 1, "late": 0}, batch_size=90)
    first, second = ((take(loader, 1)[0], loader.last_batch) for _ in range(2))
    assert sorted(first[0]) == sorted(second[0]) != first[0] != second[0]
    assert len({info.seed for info in first[1] + second[1]}) == 180
    assert take(mix({"code": 1}, shuffle=False, batch_size=180), 1) == [sorted(first[0]) * 2]


def test_state_grows_with_neither_steps_nor_ranks_and_is_never_replayed(files):
    (loader := mix(ranks=4096, batch_size=1)).skip(10**9)
    state = loader.state_dict()
    assert len(state["checkpoint"]) < 500
    assert loader.progress()["web"]["records"] == pytest.approx(0.6 * 4096 * 10**9)
    for change in range(30):
        loader = mix(WEIGHTS | {"code": change + 1}, state, ranks=1 + change % 3, batch_size=5000)
        loader.skip(1000)
        state = loader.state_dict()
    assert len(state["checkpoint"]) < 700
    assert len(take(mix(state=state), 1)[0]) == 10


def test_dropped_source_goes_on_if_it_returns_with_the_same_files(files, capfd):
    take(first := mix(), 20)
    take(second := mix({"web": 1}, first.state_dict()), 3)
    assert list(second.progress()) == ["web"]
    assert mix(state=second.state_dict()).progress()["code"] == first.progress()["code"]
    generate("code/1.rio", 5)
    assert mix(state=second.state_dict()).progress()["code"] == {"epoch": 0, "records": 0}
    assert "source code has other files than when it was dropped" in capfd.readouterr().err
    with pytest.raises(riomaster.InvalidArgument, match=r"source code: .*files: 1 then, 2 now"):
        take(mix(state=first.state_dict()), 1)


def test_source_that_may_be_misnamed_gets_a_warning(files, capfd):
    take(first := mix(), 2)
    take(mix({"wbe": 1}, first.state_dict(), files={"wbe": files["web"]}), 1)
    assert "source wbe is new and starts at its first pass, though web" in capfd.readouterr().err


def test_sources_differ_in_format_and_storage(filled):
    Path("text.gz").write_bytes(gzip.compress(b"a\nb\n"))
    Path("tokens.bin").write_bytes(b"0123456789")
    Path("k.txt").write_text("v")
    with tarfile.open("samples.tar", "w") as tar:
        tar.add("k.txt")
    files = {"text": "text.gz", "tokens": "tokens.bin", "tar": "samples.tar"}
    files["bucket"] = f"{filled.url}/data/*.rio"
    loader = Loader(
        files=files,
        weights=dict.fromkeys(files, 1),
        format={"text": "lines", "tokens": "tokens:2:uint16"},
        batch_size=40,
    )
    seen = collections.defaultdict(list)
    for record, info in zip(next(iter(loader)), loader.last_batch, strict=True):
        seen[info.source].append(record)
    assert {name: records[:2] for name, records in seen.items()} == {
        "text": [b"a", b"b"],
        "tokens": [b"012345", b"456789"],
        "tar": [{"__key__": "k", "txt": b"v"}] * 2,
        "bucket": [b"0", b"1"],
    }


def test_damage_is_counted_and_listed_in_every_pass(mix_master, capfd):
    damage_chunk("code/0.rio", 4)
    loader = mix({"code": 1}, url=mix_master.url, batch_size=90, max_skipped=10)
    assert [len(batch) for batch in take(loader, 3)] == [80] * 3
    assert mix({"web": 1}, loader.state_dict()).skipped == loader.skipped == 30
    assert capfd.readouterr().err.count("skipping damaged records") == 1
    wait_for(lambda: mix_master.status("code")["lost_records"] == 30)
    listed = mix_master.call("ListSkipped", dataset="code")["skipped"]
    assert [(entry["pass"], entry["records"]) for entry in listed] == [(0, 10), (1, 10), (2, 10)]


def test_master_follows_each_source_across_a_restart(files, start_master, tmp_path):
    mix_master = with_datasets(start_master("--data_root", tmp_path, "--fault_tolerance"), files)
    loader = mix(url=mix_master.url)
    batches = iter(loader)
    for _ in range(2):
        take(batches, 100)
        for name, now in loader.progress().items():
            wait_for(lambda n=name, r=now["records"]: mix_master.status(n)["mix"]["records"] == r)
            status = mix_master.status(name)
            assert status["mix"]["weight"] == pytest.approx(WEIGHTS[name])
            assert (status["pass"], status["records"]["done"]) == divmod(
                now["records"], SIZES[name]
            )
        mix_master.restart()
    with pytest.raises(Refused, match="only its loader has"):
        mix_master.call("GetCheckpoint", dataset="web")
    saved = loader.state_dict()["checkpoint"]
    mix_master.call("ReportModel", name="model", checkpoint=saved)
    assert mix_master.call("GetJob")["latest_model"]["checkpoint"] == saved
    take(mix({"code": 1}, url=mix_master.url), 1)
    with pytest.raises(riomaster.Superseded):
        wait_for(lambda: not next(batches))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"weights": {"web": 1, "code": -1}}, "weight of source code must be .* not -1"),
        ({"weights": {"web": 1, "code": float("nan")}}, "weight of source code"),
        ({"weights": {"web": 1, "code": "1"}}, "weight of source code must be a number"),
        ({"weights": {"web": 1, "code": 1e-12}}, "weight of source code is below"),
        ({"weights": {"web": 1}}, "no weight for source code"),
        ({"weights": None}, "no weight for source web"),
        ({"weights": {"web": 1, "code": 1, "wbe": 1}}, "unknown source wbe"),
        ({"weights": {"web": 0, "code": 0}}, "all weights are zero"),
        ({"weights": [1, 1]}, "weights must be a dict"),
        ({"files": "web/*.rio"}, "files must be a dict"),
        ({"files": {"web": "web/*.rio", "code": []}}, "files of source code"),
        ({"files": {"web": "web/*.rio", "code": "empty.rio"}}, "source code: it is empty"),
        ({"files": {"web": "web/*.rio", "code": "none/*"}}, "source code: .*none"),
        ({"format": {"cod": "lines"}}, "unknown source cod"),
        ({"format": {"code": "txt"}}, "source code: .*txt"),
        ({"shuffle": {"web": True}}, "shuffle must be True or False"),
        ({"columns": {"web": [5]}}, "columns must be"),
        ({"files": None, "url": {"127.0.0.1:1": "web"}}, "give data as files="),
        ({"dataset": "eval"}, "dataset or weights"),
    ],
)
def test_bad_arguments_are_named(files, options, said):
    generate("empty.rio", 0)
    sound = {"files": {"web": "web/*.rio", "code": "code/*.rio"}, "weights": {"web": 1, "code": 1}}
    with pytest.raises(riomaster.Error, match=re.compile(said, re.S)):
        next(iter(Loader(**sound | options)))


def test_what_a_mix_cannot_do_is_refused(files, serve):
    plain = Loader(files=files["web"])
    with pytest.raises(TypeError, match="endless"):
        len(mix())
    with pytest.raises(AttributeError):
        mix().weights = {"web": 1}
    with pytest.raises(riomaster.UsageError, match="for a mix"):
        plain.progress()
    with pytest.raises(riomaster.InvalidArgument, match="with one dataset"):
        mix(state=plain.state_dict())
    with pytest.raises(riomaster.InvalidArgument, match="of a mix"):
        plain.load_state_dict(mix().state_dict())
    url = serve("--passes=2").url
    with pytest.raises(riomaster.Error, match='no dataset named "wbe"'):
        take(mix({"train": 1, "wbe": 1}, url=url), 1)
    with pytest.raises(riomaster.Error, match="--passes"):
        take(mix({"train": 1}, url=url), 1)


def test_golden_state_goes_on_with_the_same_records():
    golden = ROOT / "tests/golden"
    for name, path in zip("abc", sorted(golden.glob("v1/*.rio")), strict=False):
        Path(name).mkdir()
        shutil.copy(path, name)
    state = {"checkpoint": (golden / "mix-v1/state.txt").read_text()}
    loader = mix({"a": 1, "b": 2, "c": 4}, state, batch_size=100, lanes=6)
    next(iter(loader))
    seen = [f"{i.source} {i.epoch} {i.index}" for i in loader.last_batch]
    assert seen == (golden / "mix-v1/next.txt").read_text().splitlines()
