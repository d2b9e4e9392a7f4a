"""Loops as users write them, in one process: looks, threads, devices, errors and forks."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import gc
import itertools
import json
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import types

import pytest
import riomaster
import torch
from harness import PATIENCE, damage_chunk
from riomaster.torch import DataLoader

ALL = list(range(1000))
pytestmark = pytest.mark.usefixtures("data")


def numbers(**options):
    defaults = {"files": "data", "batch_size": 30, "shuffle": True}
    return DataLoader(**defaults | {"transform": int, "collate_fn": list} | options)


def few(record):
    return int(record) if int(record) % 50 == 7 else None


MIX = {"files": {"a": "data/0.rio", "b": "data/1.rio"}, "weights": {"a": 1, "b": 3}}
KINDS = {
    "shuffled": {},
    "in order": {"shuffle": False},
    "workers": {"num_workers": 2},
    "filtered": {"transform": few, "batch_size": 10},
    "growing": {"grow": True},
    "mix": MIX,
    "growing mix": MIX | {"grow": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_peek_gives_the_next_batch_and_moves_nothing(kind):
    def batches(loader):
        for _ in range(2):
            yield from itertools.islice(loader, 40)

    loader = numbers(**KINDS[kind])
    seen, looks = [], [loader.peek()]
    for batch in batches(loader):
        seen.append(batch)
        state = loader.state_dict()
        looks.append(loader.peek())
        assert loader.state_dict() == state
    assert looks[:-1] == seen == list(batches(numbers(**KINDS[kind])))


def test_peek_knows_that_an_evaluation_starts_over_and_a_resume_does_not():
    loader = numbers(shuffle=False)
    next(iter(loader))
    assert loader.peek() == ALL[:30]
    loader.load_state_dict(loader.state_dict())
    looks = [loader.peek(), next(iter(loader)), loader.peek()]
    assert looks == [ALL[30:60]] * 3
    assert list(itertools.islice(loader, 2)) == [ALL[30:60], ALL[60:90]]
    assert loader.peek() == ALL[:30] == next(iter(loader))


def test_peek_of_one_rank_takes_no_random_number_and_tells_the_master_nothing(master):
    before = torch.get_rng_state()
    assert numbers(transform=lambda _: torch.rand(())).peek()
    assert torch.equal(torch.get_rng_state(), before)
    loader = riomaster.Loader(master.url, 7, rank=1, ranks=3, name="looks")
    assert loader.peek() == loader.peek() and master.call("Status")["trainers"] == 0
    assert loader.peek() == next(iter(loader))
    with pytest.raises(riomaster.UsageError, match="no batch"):
        numbers(transform=lambda _: None).peek()


def in_another_thread(function, *arguments):
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


@pytest.mark.parametrize("kind", KINDS)
def test_state_of_the_batches_used_is_the_one_that_was_there_then(kind):
    damage_chunk("data/0.rio", 3), damage_chunk("data/1.rio", 20)
    options = KINDS[kind] | {"max_skipped": None}
    loader, states, skipped = numbers(**options), [], []
    for _ in itertools.islice(loader, 40):
        states.append(loader.state_dict())
        skipped.append(loader.skipped)
    for used, state in enumerate(states, 1):
        assert loader.state_dict(used=used) == state
    assert skipped[0] < skipped[-1] or kind == "in order"
    (resumed := numbers(**options)).load_state_dict(loader.state_dict(used=0))
    assert resumed.peek() == numbers(**options).peek()
    with pytest.raises(riomaster.InvalidArgument, match=f"used must be from 0 to {len(states)}"):
        loader.state_dict(used=len(states) + 1)


@pytest.mark.parametrize("make", [numbers, lambda: riomaster.Loader(files="data", batch_size=30)])
def test_saves_behind_a_prefetching_thread_lose_nothing(make):
    loader, ready, seen, saves = make(), queue.Queue(4), [], []
    thread = threading.Thread(
        target=lambda: [ready.put(b) for b in itertools.chain(loader, [None])]
    )
    thread.start()
    for used, batch in enumerate(iter(ready.get, None), 1):
        seen += map(int, batch)
        saves.append((seen.copy(), loader.state_dict(used=used)))
        with pytest.raises(riomaster.UsageError, match=r"state_dict\(used=n\)"):
            loader.state_dict()
    thread.join()
    for before, state in saves:
        (resumed := make()).load_state_dict(state)
        assert sorted(before + [int(n) for batch in resumed for n in batch]) == ALL


def test_batch_of_another_thread_is_not_described_until_the_position_is_set():
    in_another_thread(list, loader := numbers())
    with pytest.raises(riomaster.UsageError, match="last_batch would be that of a later batch"):
        assert loader.last_batch
    loader.reset()
    assert loader.padding == 0 and loader.state_dict()


def test_used_reaches_back_to_a_skip():
    loader = numbers()
    for step, _ in enumerate(itertools.islice(loader, 6), 1):
        if step == 3:
            loader.skip(2)
            state = loader.state_dict()
    assert loader.state_dict(used=3) == state and loader.state_dict(used=6) == loader.state_dict()
    with pytest.raises(riomaster.InvalidArgument, match="from 3 to 6"):
        loader.state_dict(used=2)


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


class Graph:
    def to(self, device):
        return f"on {device}"


def test_every_tensor_of_a_batch_reaches_the_device(master):
    def collate(samples):
        tensor = torch.tensor(samples)
        parts = [Pair(tensor, "text"), Box(tensor), Graph(), types.MappingProxyType({0: tensor})]
        return collections.OrderedDict(parts=parts)

    loader = numbers(collate_fn=collate, device="meta")
    for batch in (loader.peek(), *loader):
        pair, box, graph, view = batch["parts"]
        assert isinstance(batch, collections.OrderedDict) and (pair.right, graph) == (
            "text",
            "on meta",
        )
        assert pair.left.is_meta and box.content.is_meta and view[0].is_meta
    assert next(
        iter(DataLoader(master.url, transform=int, independent=True, device="meta"))
    ).is_meta
    with pytest.raises(riomaster.InvalidArgument, match="device 'gpu'"):
        numbers(device="gpu")


def test_gpu_gets_each_batch_a_step_ahead_and_the_position_stays_behind(monkeypatch):
    """With stand-ins for CUDA's streams, since the tests have no GPU."""
    log = []

    class Stream:
        def __init__(self, _):
            pass

        def record_event(self):
            return log[-1]

        def wait_event(self, event):
            log.append(("awaited", event[1]))

    class Sample(torch.Tensor):
        def to(self, _, non_blocking=False):
            log.extend([("sent", int(self[0]))] * non_blocking)
            return self

        def record_stream(self, _):
            log.append(("kept", int(self[0])))

    def transform(record):
        return 1 // (int(record) != 60) * int(record)

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "current_stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(riomaster.torch._workers.Workers, "pin_memory", lambda _: None)
    loader = numbers(shuffle=False, device="cuda:0", collate_fn=Sample, transform=transform)
    loop = iter(loader)
    assert next(loop)[0] == 0 == loader.last_batch[0].index
    assert log == [("sent", 0), ("sent", 30), ("awaited", 0), ("kept", 0)]
    (resumed := numbers()).load_state_dict(loader.state_dict())
    assert resumed.peek()[0] == 30 == next(loop)[0]
    with pytest.raises(ZeroDivisionError):
        next(loop)


class OwnError(Exception):
    def __init__(self, code, *, detail):
        super().__init__(f"code {code}")
        self.code, self.detail = code, detail


def raise_own():
    raise OwnError(7, detail=threading.Lock())


FAULTS = {
    json.JSONDecodeError: lambda: json.loads("{"),
    UnicodeDecodeError: b"\xff".decode,
    FileNotFoundError: lambda: open("absent"),  # noqa: SIM115
    KeyError: lambda: {}["key"],
    OwnError: raise_own,
}


def text_of(raised):
    return " ".join([str(raised.value), *getattr(raised.value, "__notes__", [])])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", FAULTS)
def test_error_of_the_transform_keeps_its_type_and_names_its_record(kind, workers):
    loader = numbers(transform=lambda r: int(r) != 617 or FAULTS[kind](), num_workers=workers)
    with pytest.raises(kind) as raised:
        list(loader)
    assert f"record 117 of '{os.path.abspath('data/2.rio')}'" in text_of(raised)
    assert ("Traceback" in text_of(raised)) == bool(workers)
    assert kind is not OwnError or (raised.value.code, str(raised.value)) == (7, "code 7")


def test_errors_of_collate_fn_and_of_an_independent_loader_name_records_too(serve):
    with pytest.raises(TypeError) as raised:
        list(numbers(shuffle=False, collate_fn=int, num_workers=1))
    assert "collate_fn raised this on record 0 of" in text_of(raised)
    options = {"transform": lambda record: 1 / (int(record) - 617), "independent": True}
    with pytest.raises(ZeroDivisionError) as raised:
        list(DataLoader(serve("--shuffle").url, 64, **options))
    assert "record 117 of" in text_of(raised) and "2.rio" in text_of(raised)


def test_loader_without_a_length_is_true(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert numbers(**MIX) and DataLoader("http://127.0.0.1:1", independent=True) and numbers()


FORKING = """
import os, sys, riomaster.torch
options = {"files": "data", "batch_size": 10, "shuffle": True}
if sys.argv[1] == "plain":
    loader = riomaster.Loader(**options)
else:
    options |= {"num_workers": int(sys.argv[1]), "persistent_workers": sys.argv[1] == "2"}
    loader = riomaster.torch.DataLoader(**options)
loop = iter(loader)
steps = [next(loop)]
kind = type(loader)
for call in (list, kind.reset, kind.peek, kind.state_dict, lambda _: next(loop)):
    if (child := os.fork()) == 0:
        try:
            call(loader)
        except riomaster.UsageError as error:
            print(error, flush=True)
        loader.close()
        del loop, loader
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    steps.append(next(loop))
assert len(steps + list(loop)) == 100 == len(list(loader))
"""


@pytest.mark.parametrize("workers", ["plain", "0", "1", "2"])
def test_child_that_was_forked_in_a_loop_is_refused_and_harms_nothing(workers):
    said = subprocess.check_output([sys.executable, "-c", FORKING, workers], timeout=PATIENCE)
    assert said.count(b"before a fork") == 5


@pytest.mark.parametrize("steps", [3, None])
@pytest.mark.parametrize("independent", [False, True])
def test_dropping_a_loader_ends_its_persistent_workers(master, steps, independent):
    others = set(multiprocessing.active_children())
    gc.disable()
    try:
        options = {"num_workers": 2, "persistent_workers": True, "independent": independent}
        loader = DataLoader(master.url, 30, **options)
        collections.deque(itertools.islice(loader, steps), 0)
        assert len(workers := set(multiprocessing.active_children()) - others) == 2
        del loader
        assert [worker.exitcode for worker in workers] == [0, 0]
    finally:
        gc.enable()
