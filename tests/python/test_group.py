"""Processes under gloo. Each step has an all-reduce, which hangs if a rank is out of step."""

import collections
import concurrent.futures
import contextlib
import itertools
import multiprocessing
import os
import pickle
import random
import re
import signal
from pathlib import Path

import numpy
import pytest
import riomaster
import torch
import torch.distributed as dist
from harness import PATIENCE, damage_chunk, generate, wait_for
from mixes import Passes, make_sources, with_datasets
from ranks import Ranks, run_ranks, start_group, starts_its_group
from riomaster.torch import DataLoader

ALL = list(range(1000))


def real(loader, batch):
    return batch[: len(batch) - loader.padding]


def run_steps(rank, url, options, state=None, stop_after=None):
    """This rank's batches without their padding, and on rank 0 the state after the last."""
    loader = DataLoader(url, **{"batch_size": 16, "transform": int, "collate_fn": list} | options)
    if state:
        loader.load_state_dict(state)
    steps = []
    for batch in loader:
        assert batch
        dist.all_reduce(torch.zeros(1))
        steps.append(real(loader, batch))
        if len(steps) == stop_after:
            break
    return steps, loader.state_dict() if rank == 0 else None


def seen_in(results):
    assert len({len(steps) for steps, _ in results}) == 1
    return sorted(number for steps, _ in results for batch in steps for number in batch)


def test_save_from_4_ranks_resumes_on_3_and_on_6(serve):
    url = serve("--shuffle").url
    first = run_ranks(4, run_steps, url, {}, None, 5)
    for size in (3, 6):
        assert (
            sorted(seen_in(first) + seen_in(run_ranks(size, run_steps, url, {}, first[0][1])))
            == ALL
        )


def test_lanes_take_whole_chunks_but_for_one_cut_each(serve):
    results = run_ranks(3, run_steps, serve("--shuffle").url, {"mix_tasks": 4})
    assert seen_in(results) == ALL
    assert sum(len({n // 10 for batch in steps for n in batch}) for steps, _ in results) <= 100 + 12


def test_fewer_records_than_ranks_and_padding_is_declared(start_master):
    master = start_master("--eval_dataset", generate("a.rio", 2))
    results = run_ranks(4, run_steps, master.url, {"dataset": "eval"})
    assert [steps for steps, _ in results] == [[[0]], [[1]], [[]], [[]]]


def from_900_up(record):
    return int(record) if int(record) >= 900 else None


def test_rank_that_filters_more_or_meets_damage_keeps_in_step(master):
    damage_chunk("data/3.rio", 20)
    options = {"batch_size": 4, "transform": from_900_up, "num_workers": 1, "max_skipped": 10}
    results = run_ranks(3, run_steps, master.url, options)
    assert seen_in(results) == ALL[900:950] + ALL[960:]
    assert master.ledger() == {"total": 1000, "todo": 0, "pending": 0, "done": 990, "skipped": 10}


def run_tensor_parallel(rank, url):
    return run_steps(rank, url, {"dp_rank": rank // 2, "dp_size": 2})


def test_tensor_parallel_ranks_get_the_same_batches(serve):
    results = run_ranks(4, run_tensor_parallel, serve("--shuffle").url)
    assert results[0][0] == results[1][0] and results[2][0] == results[3][0]
    assert seen_in(results[::2]) == ALL


def evaluate_on_some(rank, url):
    pair = dist.new_group([1, 2])
    seen = []
    for ranks, group in (([0], "self"), ([1, 2], pair)):
        if rank in ranks:
            with DataLoader(url, 64, transform=int, dataset="eval", process_group=group) as loader:
                seen += [n for batch in loader for n in real(loader, batch.tolist())]
        dist.barrier()
    return seen


def test_evaluation_on_rank_0_alone_and_on_a_subgroup(start_master, data):
    alone, *pair = run_ranks(3, evaluate_on_some, start_master("--eval_dataset", data).url)
    assert alone == sorted(pair[0] + pair[1]) == ALL


def try_to_start(_, url):
    with pytest.raises(riomaster.Refused) as refusal:
        list(DataLoader(url))
    return refusal.value.code


def test_refused_start_reaches_every_rank(master):
    master.call("TaskFinished", lease=master.take()["lease"])
    assert run_ranks(2, try_to_start, master.url) == ["shared_progress"] * 2


def disagree(rank, url):
    for options in ({"batch_size": 16 + rank}, {"dp_rank": 0, "dp_size": 2}):
        with pytest.raises(riomaster.InvalidArgument):
            list(DataLoader(url, **options))
    return True


def test_ranks_that_disagree_are_all_refused(master):
    assert run_ranks(2, disagree, master.url) == [True, True]


def refusal_of(rank, options_of_rank_1, loads):
    options = {"files": "data/*.rio", "batch_size": 16, "transform": int, "shuffle": True}
    loader = DataLoader(**options | (options_of_rank_1 if rank == 1 else {}))
    if rank in loads:
        (other := riomaster.Loader(files="data/*.rio", shuffle=True)).skip(loads[rank])
        loader.load_state_dict(other.state_dict())
    try:
        return sum(len(real(loader, batch)) for batch in loader)
    except riomaster.Error as error:
        return str(error)


@pytest.mark.parametrize(
    ("options", "loads", "message"),
    [
        ({"batch_size": 8}, {}, "batch_size is 16 on ranks 0, 2; 8 on rank 1"),
        ({"files": "data/[012].rio"}, {}, "the files on rank 1 differ"),
        ({"files": "absent"}, {}, "matches no data file (on rank 1)"),
        ({}, {2: 100}, "the state on rank 2 differs"),
        ({}, {0: 100, 1: 99, 2: 99}, "the state on ranks 1-2 differs"),
    ],
)
def test_all_ranks_get_the_same_message_that_names_the_odd_ones(data, options, loads, message):
    (text,) = set(run_ranks(3, refusal_of, options, loads))
    assert message in text


def test_state_that_rank_0_alone_has_loaded_reaches_all(data):
    assert sum(run_ranks(3, refusal_of, {}, {0: 100})) == 900


def go_astray(rank, how):
    """Rank 0 alone makes a call. Gives the error of this rank, if it has one."""
    loader = DataLoader(files="data/*.rio", batch_size=20, transform=int, shuffle=True)
    (other := riomaster.Loader(files="data/*.rio", shuffle=True)).set_epoch(2)
    try:
        if how == "state" and rank == 0:
            loader.load_state_dict(other.state_dict())
        for epoch in range(loader.epoch, 3):
            if (how, epoch, rank) == ("skip", 1, 0):
                loader.skip(1)
            if (how, rank) == (f"look in epoch {epoch}", 0):
                next(iter(loader))
            for step, _ in enumerate(loader):
                Path(f"{rank}-{epoch}-{step}").touch()  # In place of a collective.
                wait_for(lambda name=f"{1 - rank}-{epoch}-{step}": {name, "end"} & {*os.listdir()})
                if Path("end").exists():
                    return ""
    except riomaster.Error as error:
        Path("end").touch()
        return str(error)


@pytest.mark.parametrize(
    ("how", "message", "steps"),
    [
        ("state", "loader.epoch was 0 on rank 1, but rank 0 has loaded a state in epoch 2", 0),
        ("skip", "begins a loop at another position than rank", 26),
        ("look in epoch 0", "rank 0 has left this loop after step 1 and begun another", 1),
        ("look in epoch 1", "loader.peek()", 26),
    ],
)
def test_call_that_only_rank_0_has_made_stops_the_job_at_once(data, how, message, steps):
    assert message in "".join(run_ranks(2, go_astray, how))
    assert len(list(Path().glob("1-*-*"))) <= steps


def look_harmlessly(rank, how):
    loader = DataLoader(files="data/*.rio", batch_size=20, transform=int, collate_fn=list)
    first = loader.peek() if how == "peek" and rank == 0 else None
    dist.barrier()
    passes = []
    for _ in range(3):
        if how == "start over" and rank == 0:
            first = next(iter(loader))
        passes.append([batch for batch in loader if not dist.barrier()])
    assert first in (None, passes[0][0])
    return list(itertools.chain(*passes)), None


@pytest.mark.parametrize("how", ["peek", "start over"])
def test_look_on_rank_0_that_costs_no_batch_is_no_fault(data, how):
    assert seen_in(run_ranks(2, look_harmlessly, how)) == sorted(ALL * 3)


def loop_again_after_an_error(rank):
    failures = [ConnectionError] * rank

    def transform(record):
        if len(steps) == 3 and failures:
            raise failures.pop()
        return int(record)

    steps = []
    options = {"batch_size": 20, "shuffle": True, "collate_fn": list}
    loader = DataLoader(files="data/*.rio", transform=transform, **options)
    while loader.epoch < 2:
        with contextlib.suppress(ConnectionError):
            steps += (batch for batch in loader if not dist.barrier())
    return steps, None


def test_one_rank_may_loop_again_after_an_error(data):
    assert seen_in(run_ranks(2, loop_again_after_an_error)) == sorted(ALL * 2)


def begin_late(rank, late):
    loader = DataLoader(files="data/*.rio", batch_size=100)
    if rank == late:
        wait_for(lambda: Path("said").exists() and Path("said").read_text())
        return len(list(loader))
    with open("said", "a") as said, contextlib.redirect_stderr(said):
        return len(list(loader))


@pytest.mark.parametrize("late", [0, 2])
def test_ranks_that_are_awaited_are_named(data, late):
    assert run_ranks(3, begin_late, late) == [4, 4, 4]
    assert re.search(f"waits for rank {late} to start .* loader.peek", Path("said").read_text())


def meet_in_a_used_store(rank, leftovers):
    """As after a restart under torchrun, which counts restarts on each machine by itself."""
    os.environ["TORCHELASTIC_RESTART_COUNT"] = str(rank)
    store = dist.distributed_c10d._get_default_store()
    name = f"riomaster/{hash((0, 1, 2))}"
    if rank == 0:
        store.add(name, 1)
        for key in leftovers:
            store.set(f"{name}/1/{key}", "1")
    dist.barrier()
    if rank == 0:  # The others come first, and find the old call.
        wait_for(lambda: store.add(f"{name}/1/arrivals", 0) >= 2 - len(leftovers))
    return run_steps(rank, None, {"files": "data/*.rio"})


@pytest.mark.parametrize("leftovers", [[], ["seat/1"], ["seat/1", "seat/2", "decided", "verdict"]])
def test_what_dead_ranks_have_left_in_the_store_is_passed_over(data, leftovers):
    assert seen_in(run_ranks(3, meet_in_a_used_store, leftovers)) == ALL


def draw(_):
    return random.random(), numpy.random.rand(), torch.rand(1).item()


def draw_when_seeded(rank, workers, alike):
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0 if alike else rank)
    options = {"dp_rank": rank // 2, "dp_size": 2, "num_workers": workers, "collate_fn": list}
    loader = DataLoader(files="data/0.rio", batch_size=25, transform=draw, **options)
    return [number for _ in range(2) for batch in loader for drawn in batch for number in drawn]


@pytest.mark.parametrize(("workers", "alike"), [(0, True), (2, True), (1, False)])
def test_replicas_draw_their_own_random_numbers_and_their_ranks_the_same(data, workers, alike):
    drawn = run_ranks(4, draw_when_seeded, workers, alike)
    assert drawn[0] == drawn[1] and drawn[2] == drawn[3]
    assert len({*drawn[0], *drawn[2]}) >= 1498  # torch's have only 24 bits.
    assert drawn == run_ranks(4, draw_when_seeded, workers, alike)


def read_ahead_in_a_thread(_):
    loader = DataLoader(
        files="data/*.rio", batch_size=10, shuffle=True, transform=int, max_skipped=20
    )
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        batches = thread.submit(list, loader).result()
    with pytest.raises(riomaster.UsageError, match="pass it on with the batch"):
        assert loader.padding
    dist.barrier()
    return torch.cat(batches[:30]).tolist(), loader.state_dict(used=30)


def test_save_behind_a_thread_counts_the_damage_of_all_ranks_until_there(data):
    damage_chunk("data/0.rio", 20), damage_chunk("data/3.rio", 20)
    (first, state), (second, other_state) = run_ranks(2, read_ahead_in_a_thread)
    (resumed := riomaster.Loader(files=data, batch_size=1000, max_skipped=20)).load_state_dict(
        state
    )
    assert state == other_state and resumed.skipped == 600 - len(first + second) > 0
    assert len({*first, *second, *map(int, next(iter(resumed)))}) == 980 and resumed.skipped == 20


def start_twice(rank):
    loader = DataLoader(files="late/*.rio", batch_size=5, transform=int)
    with pytest.raises(riomaster.FileError):
        list(loader)
    if rank == 0:
        generate("late/a.rio", 20)
    dist.barrier()
    return len(list(loader))


def test_failed_start_can_be_tried_again_by_a_group():
    assert run_ranks(2, start_twice) == [2, 2]


@starts_its_group
def start_the_group_late(_, options, state):
    loader = DataLoader(**options)
    loader.load_state_dict(state)
    for use in (len, list):
        with pytest.raises(riomaster.InvalidArgument, match="WORLD_SIZE is set"):
            use(loader)
    start_group()
    assert len(loader) == 50
    return [real(loader, batch) for batch in loader], None


def test_group_is_found_at_first_use(data):
    options = {"files": data, "batch_size": 10, "transform": int, "collate_fn": list}
    loader = DataLoader(**options)
    first = next(iter(loader))
    rest = seen_in(run_ranks(2, start_the_group_late, options, loader.state_dict()))
    assert first + rest == ALL


@starts_its_group
def use_before_the_group(_, files):
    size = os.environ.pop("WORLD_SIZE")
    measured, iterated, looked_at = (DataLoader(files=files) for _ in range(3))
    assert len(measured) == 1000 and next(iter(iterated)) and looked_at and looked_at.peek()
    os.environ["WORLD_SIZE"] = size
    start_group()
    with pytest.raises(riomaster.UsageError, match="before its 2 data-parallel ranks were known"):
        len(measured)
    with pytest.raises(riomaster.UsageError, match=r"loader\.peek"):
        next(iter(iterated))
    return len(looked_at)


def test_use_before_the_group_has_started_is_refused(data):
    assert run_ranks(2, use_before_the_group, data) == [500, 500]


def go_on_alone(rank, options, frozen):
    loader = DataLoader(batch_size=16, transform=int, max_skipped=20, **options)
    next(iter(loader))
    if rank == frozen:
        Path("pid").write_text(f"{os.getpid()}\n")
        return os.kill(os.getpid(), signal.SIGSTOP)
    pid = int(wait_for(lambda: Path("pid").exists() and Path("pid").read_text()))
    wait_for(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
    steps = [len(list(loader)), len(loader.state_dict()), len(list(loader))]
    os.kill(pid, signal.SIGCONT)
    return steps


@pytest.mark.parametrize("frozen", [0, 1])
@pytest.mark.parametrize("source", ["files", "url"])
def test_no_rank_waits_for_one_that_is_frozen(serve, data, source, frozen):
    damage_chunk("data/0.rio", 20), damage_chunk("data/3.rio", 20)
    options = {"files": data, "restart": False} if source == "files" else {"url": serve().url}
    assert run_ranks(2, go_on_alone, options, frozen)[1 - frozen] == [31, 1, 32]


def count_damage(rank, files):
    loader = DataLoader(
        files=files, batch_size=10, shuffle=True, dp_rank=rank // 2, dp_size=2, max_skipped=20
    )
    for _ in itertools.islice(loader, len(loader)):
        dist.barrier()
    return loader.skipped


def test_every_ranks_state_counts_the_damage_of_all_once(data):
    damage_chunk("data/0.rio", 20), damage_chunk("data/3.rio", 20)
    assert run_ranks(4, count_damage, data) == [20] * 4


def test_fixed_lanes_give_the_same_steps_on_1_2_and_4_ranks(data):
    def steps(size):
        options = {"files": data, "shuffle": True, "lanes": 16, "batch_size": 24 // size}
        ranks = [steps for steps, _ in run_ranks(size, run_steps, None, options)]
        return [sorted(itertools.chain(*step)) for step in zip(*ranks, strict=True)]

    assert steps(1) == steps(2) == steps(4)


def save_or_load_distributed(rank, url, folder, saving):
    import torch.distributed.checkpoint as dcp

    loader = DataLoader(url, 16, transform=int, collate_fn=list)
    if not saving:
        dcp.load({"data": loader}, checkpoint_id=folder)
    seen = []
    for batch in loader:
        seen += real(loader, batch)
        if saving and len(seen) == 160:
            dcp.save({"data": loader}, checkpoint_id=folder)
            break
    return seen


@pytest.mark.skipif(torch.__version__ < "2.2", reason="torch.distributed.checkpoint came later")
def test_distributed_checkpoint(serve, tmp_path):
    arguments = (save_or_load_distributed, serve("--shuffle").url, tmp_path / "saved")
    results = run_ranks(2, *arguments, True) + run_ranks(3, *arguments, False)
    assert sorted(number for seen in results for number in seen) == ALL


PASSES = 3


def train(rank, url, folder, resume_from, options, fault):
    """The model is how often each record was trained on in each pass."""
    loader = DataLoader(url, transform=int, collate_fn=list, max_skipped=30, **options)
    saved = {"model": torch.zeros(PASSES, 1000), "skipped": {}}
    if resume_from:
        saved = torch.load(resume_from)
        loader.load_state_dict(saved["data"])
    steps = 0
    for epoch in range(loader.epoch, PASSES):
        for batch in loader:
            update = torch.bincount(
                torch.tensor(real(loader, batch), dtype=torch.long), minlength=1000
            )
            dist.all_reduce(update)
            saved["model"][epoch] += update
            steps += 1
            if rank == 0 and steps % 2 == 0:
                torch.save(saved | {"data": loader.state_dict()}, folder / "partial")
                os.rename(folder / "partial", folder / f"{len(list(folder.glob('*.pt'))):04}.pt")
            if (rank, steps) == fault[1:]:
                strike(fault[0], folder)
        if rank == 0:
            saved["skipped"][epoch] = riomaster.Client(url).list_skipped(epoch=epoch)
        dist.barrier()
    return steps, saved


def strike(victim, folder):
    workers = multiprocessing.active_children()
    if victim == "master":
        (folder / "kill the master").touch()
        wait_for(lambda: not (folder / "kill the master").exists())
    else:
        target = workers[0].pid if victim == "worker" and workers else os.getpid()
        (folder / "struck").write_text("rank" if target == os.getpid() else "worker")
        os.kill(target, signal.SIGKILL)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RIOMASTER_KILL_SEEDS", "3"))))
def test_every_record_once_per_pass_across_any_kill_and_resize(serve, tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(3):
        damage_chunk(f"data/{rng.randrange(4)}.rio", rng.randrange(25))
    flags = ("--shuffle", f"--seed={seed}", f"--chunk_per_task={rng.choice([1, 3, 10])}")
    master = serve(*flags, f"--fault_tolerance={seed % 2 == 0}")
    folder = Path(tmp_path / "saves")
    folder.mkdir()

    for attempt in range(7):
        size = rng.randint(1, 4)
        options = {
            "batch_size": rng.choice([7, 20, 45]),
            "num_workers": rng.randint(0, 2),
            "drop_last": rng.random() < 0.3,
        }
        victim = rng.choice(["rank", "worker", "master"])
        fault = (victim, rng.randrange(size), rng.randint(1, 16) if attempt < 6 else -1)
        saves = sorted(folder.glob("*.pt"))[-rng.choice([1, 1, 4]) :]
        if rng.random() < 0.3:
            master.kill()
            master = serve(*flags)
        with Ranks(size, train, master.url, folder, saves and saves[0], options, fault) as ranks:

            def ended(ranks=ranks, master=master):
                if (folder / "kill the master").exists():
                    master.restart()
                    (folder / "kill the master").unlink()
                codes = [process.exitcode for process in ranks.processes]
                return any(codes) or None not in codes

            wait_for(ended)
            if not any(process.exitcode for process in ranks.processes):
                check_model(ranks.results())
            else:
                check_endings(ranks, fault[1], (folder / "struck").read_text())
            (folder / "struck").unlink(missing_ok=True)


def check_endings(ranks, struck, victim):
    """The planned kill ended one rank, and the others failed only because they lost it."""
    # Its workers would keep its connections open.
    ranks.processes[struck].join(PATIENCE)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(ranks.processes[struck].pid, signal.SIGKILL)
    for rank, ending in enumerate(ranks.endings()):
        if rank != struck:
            expected = r"^done$|Connection (closed|reset) by peer|Broken pipe|[Ff]ailed to recv"
        elif victim == "worker":
            expected = r"DataLoader worker \(pid.*(is killed by signal: Killed|exited unexpectedly)"
        else:
            expected = "^killed$"
        assert re.search(expected, ending), (rank, ending)


def check_model(results):
    assert len({steps for steps, _ in results}) == 1
    saved = results[0][1]
    for epoch in range(PASSES):
        counts = collections.Counter(dict(enumerate(saved["model"][epoch].int().tolist())))
        for entry in saved["skipped"][epoch]:
            first = entry.get("first_record", 0)
            indices = entry.get("indices", range(first, first + entry["records"]))
            counts.update(250 * int(Path(entry["path"]).stem) + index for index in indices)
        assert counts == collections.Counter(ALL)


MIXED = {"web": 300, "code": 50, "tiny": 2}


def train_on_a_mix(rank, options, steps, victim):
    """Saves all that the ranks have trained on, every third step. Without a victim it ends."""
    loader = DataLoader(**options, transform=int, collate_fn=list, batch_size=5, num_workers=1)
    saved = pickle.loads(Path("save").read_bytes()) if Path("save").exists() else {"seen": []}
    if rank == 0 and "data" in saved:
        loader.load_state_dict(saved["data"])
    for step, batch in enumerate(itertools.islice(loader, steps), 1):
        gathered = [None] * dist.get_world_size()
        dist.all_gather_object(gathered, (batch, loader.last_batch))
        saved["seen"] += gathered
        if rank == 0 and step % 3 == 0:
            Path("save").write_bytes(pickle.dumps(saved | {"data": loader.state_dict()}))
    dist.barrier()
    if victim is not None:
        os.killpg(0, signal.SIGKILL) if rank == victim else signal.pause()
    return saved["seen"], loader.progress()


def test_mix_across_kills_resizes_and_other_weights(start_master, tmp_path):
    files = make_sources(**MIXED)
    master = with_datasets(start_master("--data_root", tmp_path, "--shuffle"), files)
    for size, options in (
        (3, {"files": files, "shuffle": True, "weights": {"web": 5, "code": 3, "tiny": 1}}),
        (4, {"url": master.url, "weights": {"web": 1, "code": 0, "tiny": 1}}),
    ):
        with Ranks(size, train_on_a_mix, options, 20, 1) as ranks:
            wait_for(lambda ranks=ranks: ranks.processes[1].exitcode)
            assert ranks.processes[1].exitcode == -signal.SIGKILL
    options = {"files": files, "weights": dict.fromkeys(MIXED, 1)}
    seen, progress = run_ranks(2, train_on_a_mix, options, 60, None)[1]
    passes = Passes(**MIXED)
    for batch, infos in seen:
        passes.add(batch, infos)
    assert len(seen) == 18 * 3 + 18 * 4 + 60 * 2 and progress == passes.progress(MIXED)
    for name, records in MIXED.items():
        whole = [len(given) == records for _, given in sorted(passes.seen[name].items())]
        assert whole[0] and all(whole[:-3])


def refusal_of_weights(rank, files):
    with pytest.raises(riomaster.InvalidArgument) as refusal:
        next(iter(DataLoader(files=files, weights={"web": 1, "code": 1, "tiny": rank})))
    return str(refusal.value)


def test_ranks_with_other_weights_are_refused():
    assert all(
        "weights is" in said for said in run_ranks(2, refusal_of_weights, make_sources(**MIXED))
    )


def count_damage_in_a_mix(_, files):
    loader = DataLoader(
        files=files, weights={"web": 1}, batch_size=10, shuffle=True, max_skipped=20
    )
    for _ in itertools.islice(loader, 30):
        dist.barrier()
    return loader.skipped


def test_every_ranks_state_counts_the_damage_of_a_mix():
    files = make_sources(web=300)
    damage_chunk("web/0.rio", 20)
    assert run_ranks(2, count_damage_in_a_mix, files) == [20, 20]


def read_while_files_come(rank, options):
    """Each rank has a cache of its own, as on another machine, and adds a file as it starts."""
    os.environ["XDG_CACHE_HOME"] += str(rank)
    loader = DataLoader(**options, batch_size=7, transform=int, collate_fn=list, num_workers=1)
    passes = []
    for epoch in range(4):
        number = 1000 + 3 * epoch + rank
        generate(f"data/{number}.rio", 1, first=number)
        passes.append([])
        for batch in loader:
            dist.all_reduce(torch.zeros(1))
            passes[-1] += real(loader, batch)
    return passes


@pytest.mark.parametrize("through_master", [False, True])
def test_ranks_agree_on_files_that_come_as_they_start(serve, data, through_master):
    options = {"url": serve("--grow").url} if through_master else {"files": data, "grow": True}
    for epoch, seen in enumerate(zip(*run_ranks(3, read_while_files_come, options), strict=True)):
        numbers = sorted(itertools.chain(*seen))
        assert numbers[: 1000 + 3 * epoch] == list(range(1000 + 3 * epoch))
        assert len(set(numbers)) == len(numbers) > 1000 + 3 * epoch
