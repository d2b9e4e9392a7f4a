"""Datasets that are read by index, in both loaders."""

import json
import pickle
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import pytest
import riomaster
import torch
import torch.distributed as dist
from frameworks import need
from harness import ROOT, generate, wait_for
from mapping import failures, note, noted, outputs
from ranks import run_ranks, start_group, starts_its_group
from riomaster.torch import DataLoader
from torch.utils import data as torch_data

NUMBERS = list(range(103))


def flat(batches):
    return [int(number) for batch in batches for number in batch]


def ranks_of(size, dataset=NUMBERS, batch_size=4, **options):
    options = {"shuffle": True, "ranks": size} | options
    return [riomaster.Loader(dataset, batch_size, rank=rank, **options) for rank in range(size)]


def global_batches(loaders, steps=None):
    return [sorted(flat(step)) for step in islice(zip(*loaders, strict=True), steps)]


class Counting(torch_data.Dataset):
    def __init__(self, length=100):
        self.length, self.fetched = length, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.fetched.append(index)
        return index


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_global_batches_are_the_same_at_any_size_and_over_resumes(shuffle):
    [whole] = ranks_of(1, batch_size=12, shuffle=shuffle)
    expected, second = global_batches([whole]), global_batches([whole])
    assert sorted(flat(expected)) == NUMBERS and (second != expected) == shuffle
    got, state = [], ranks_of(1, shuffle=shuffle)[0].state_dict()
    for size, steps in ((3, 2), (12, 1), (4, 3), (6, None)):
        loaders = ranks_of(size, batch_size=12 // size, shuffle=shuffle)
        for loader in loaders:
            loader.load_state_dict(state)
        got += global_batches(loaders, steps)
        state = loaders[-1].state_dict()
        assert len(state["checkpoint"]) < 100
    assert got == expected


def test_a_huge_dataset_starts_at_once_and_is_fully_shuffled():
    loader = DataLoader(range(10**12), 1000, True)
    loader.skip(10**8)
    batch = next(iter(loader)).tolist()
    assert len(loader) == 10**9 and [info.index for info in loader.last_batch] == batch
    assert len({number // 10**10 for number in batch}) > 95


def test_a_resume_fetches_nothing_that_was_used_and_refuses_another_length():
    first, again = Counting(), Counting()
    loader = DataLoader(first, 8, True)
    used = flat(islice(loader, 5))
    resumed = DataLoader(again, 7, True)
    resumed.load_state_dict(state := loader.state_dict())
    assert sorted(used + flat(resumed)) == list(range(100)) == sorted(used + again.fetched)
    other = DataLoader(Counting(101), 8, True)
    other.load_state_dict(state)
    with pytest.raises(riomaster.InvalidArgument, match="length of 100 then, a length of 101 now"):
        list(other)


def test_a_dataset_that_changes_its_length_is_an_error():
    loader = DataLoader(dataset := Counting(), 50)
    list(loader)
    dataset.length += 1
    with pytest.raises(riomaster.UsageError, match="has 101 now"):
        list(loader)


class Several(Counting):
    def __getitems__(self, indices):
        return torch.tensor(indices) + 1000


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((), {}),
        ((10, False, None, None, 2, list, False, True), {}),
        ((None,), {}),
        ((None,), {"collate_fn": str}),
        (
            (),
            {
                "batch_sampler": torch_data.BatchSampler(
                    torch_data.SequentialSampler(NUMBERS), 9, True
                )
            },
        ),
        ((7,), {"sampler": torch_data.DistributedSampler(NUMBERS, 4, 1, False, drop_last=True)}),
        ((200,), {"drop_last": True}),
    ],
)
def test_a_call_for_torch_gives_what_torch_gives(arguments, options):
    ours, theirs = (
        kind(NUMBERS, *arguments, **options) for kind in (DataLoader, torch_data.DataLoader)
    )
    assert repr(list(ours)) == repr(list(theirs)) and len(ours) == len(theirs)
    assert ours.dataset is NUMBERS and len(ours.sampler) == len(options.get("sampler", NUMBERS))


@pytest.mark.parametrize(
    "dataset",
    [[], ["a b", "c"], ["http://host/a.jpg"], {0: 5, 1: 6}, [1, None], torch.eye(2)],
    ids=str,
)
def test_plain_collections_are_datasets(dataset):
    assert repr(list(DataLoader(dataset=dataset, batch_size=2, collate_fn=list))) == repr(
        list(torch_data.DataLoader(dataset, 2, collate_fn=list))
    )
    assert len(DataLoader(dataset)) == len(dataset)


def test_getitems_gets_the_whole_batch():
    assert flat(DataLoader(Several(5), 3, collate_fn=torch.clone)) == list(range(1000, 1005))


def test_seeds_come_from_samplers_and_generators():
    def order(**options):
        return flat(DataLoader(NUMBERS, 10, **options))

    def generator():
        return torch.Generator().manual_seed(7)

    expected = order(shuffle=True, seed=7)
    assert expected != order(shuffle=True) == order(sampler=torch_data.RandomSampler(NUMBERS))
    drawn = order(shuffle=True, generator=(shared := generator()))
    assert order(sampler=torch_data.RandomSampler(NUMBERS, generator=generator())) == drawn
    assert order(shuffle=True, generator=shared) != drawn
    sampler = torch_data.DistributedSampler(NUMBERS, 1, 0, seed=7)
    loader = DataLoader(NUMBERS, 10, sampler=sampler)
    assert flat(loader) == expected
    sampler.set_epoch(5)
    assert flat(loader) != expected and loader.epoch == 6


class Stream(torch_data.IterableDataset):
    def __len__(self):
        return 1

    def __iter__(self):
        yield 0


@pytest.mark.parametrize(
    ("first", "options", "words"),
    [
        (Stream(), {}, "IterableDataset.*files="),
        (iter(NUMBERS), {}, "only be read from its start"),
        (object(), {}, "needs __len__ and __getitem__"),
        (["a/*.rio"], {}, "give data as files="),
        (
            NUMBERS,
            {"sampler": torch_data.WeightedRandomSampler([1, 2], 2)},
            "mix datasets by weight",
        ),
        (NUMBERS, {"sampler": torch_data.SubsetRandomSampler([1])}, "give a Subset"),
        (NUMBERS, {"sampler": torch_data.RandomSampler(NUMBERS, True)}, "with replacement"),
        (NUMBERS, {"sampler": torch_data.RandomSampler([1])}, "of the whole dataset"),
        (NUMBERS, {"batch_sampler": [[1]]}, "list as batch_sampler"),
        (NUMBERS, {"files": "a.rio"}, "a dataset or files"),
        (NUMBERS, {"dataset": NUMBERS}, "given twice"),
        (NUMBERS, {"grow": True}, "grow needs files="),
        ({"train": NUMBERS, "test": NUMBERS}, {}, r"a dict is a mix.*\['train'\]"),
        ({"a": NUMBERS}, {"weights": {"a": 1, "b": 1}}, "unknown source b"),
    ],
)
def test_refusals_say_what_to_use(first, options, words):
    with pytest.raises(riomaster.InvalidArgument, match=words):
        DataLoader(first, **options)


class Faulty(Counting):
    def __getitem__(self, index):
        return 1 // (index - 42)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_an_exception_names_its_index(num_workers):
    with pytest.raises(ZeroDivisionError) as raised:
        list(DataLoader(Faulty(), 8, True, num_workers=num_workers))
    assert "the dataset raised this on index 42" in raised.value.__notes__[0]


class Opened(Counting):
    def __getitem__(self, index):
        return self.offset + index


def open_dataset(_):
    torch_data.get_worker_info().dataset.offset = 0


def evaluate(rank):
    loader = DataLoader(Opened(7), 2, num_workers=1, worker_init_fn=open_dataset)
    return [(batch.tolist(), loader.padding) for batch in loader], len(loader.sampler)


def test_ranks_take_equal_steps_and_workers_make_the_padding():
    assert run_ranks(3, evaluate) == [
        ([([0, 3], 0), ([6], 0)], 3),
        ([([1, 4], 0), ([0], 1)], 3),
        ([([2, 5], 0), ([0], 1)], 3),
    ]


def test_files_answer_for_their_dataset_too(data):
    loader = DataLoader(files=data, batch_size=64)
    assert len(loader.dataset) == len(loader.sampler) == 1000 and "1,000" in str(loader.dataset)


@pytest.mark.parametrize("kind", [DataLoader, riomaster.Loader])
@pytest.mark.parametrize("batch_size", [10, 200])
def test_a_look_before_training_costs_no_batch(kind, batch_size):
    loader = kind(NUMBERS, batch_size, shuffle=True)
    looks = [flat([next(iter(loader))]) for _ in range(2)]
    assert flat([loader.peek()]) == looks[0] == looks[1]
    epoch = flat(loader)
    assert sorted(epoch) == NUMBERS and epoch[:batch_size] == looks[0] and loader.epoch == 1


def test_a_batch_that_is_trained_on_or_saved_was_no_look():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1)
    hooks = hasattr(torch, "compile")
    for use in (DataLoader.state_dict, *[lambda _: optimizer.step()] * hooks):
        loader, seen = DataLoader(NUMBERS, 10, True), []
        for _ in range(11):
            seen += next(iter(loader)).tolist()
            use(loader)
        assert sorted(seen) == NUMBERS
    loader = DataLoader(NUMBERS, 10, True)
    assert set(flat(next(iter(loader)) for _ in range(14))) == set(NUMBERS)


@starts_its_group
def look_and_train(rank, lookers, early, loads):
    saved = DataLoader(NUMBERS, 10, True, process_group="self")
    used = flat(islice(saved, 2)) if loads else []
    loader = DataLoader(NUMBERS, 5, True, num_workers=1)
    if early:
        next(iter(loader))
    start_group()
    if rank in loads:
        loader.load_state_dict(saved.state_dict())
    if rank in lookers:
        next(iter(loader))
    dist.barrier()
    seen = used * (rank == 0)
    for batch in loader:
        dist.barrier()
        seen += batch[: len(batch) - loader.padding].tolist()
    return seen


@pytest.mark.parametrize(
    ("lookers", "early", "loads"),
    [([0], False, []), ([0, 1], False, [0, 1]), ([], True, []), ([0], False, [0])],
)
def test_a_look_needs_no_other_rank(lookers, early, loads):
    assert sorted(flat(run_ranks(2, look_and_train, lookers, early, loads))) == NUMBERS


def differ(rank):
    with pytest.raises(riomaster.InvalidArgument) as raised:
        list(DataLoader(range(50 + rank), 5, True))
    return str(raised.value)


def test_ranks_with_other_datasets_all_get_the_error():
    assert all("50 on rank 0; 51 on rank 1" in text for text in run_ranks(2, differ))


MIX = {"rare": range(1000, 1010), "rest": range(500)}


def test_a_mix_oversamples_and_is_the_same_at_any_size():
    weights = {"rare": 1, "rest": 3}
    expected = global_batches(ranks_of(1, MIX, 12, weights=weights), 50)
    first = ranks_of(3, MIX, 4, weights=weights)
    got, second = global_batches(first, 20), ranks_of(4, MIX, 3, weights=weights)
    for loader in second:
        loader.load_state_dict(first[1].state_dict())
    assert got + global_batches(second, 30) == expected
    counts = Counter(flat(expected))
    assert {counts[number] for number in MIX["rare"]} <= {14, 15, 16}
    assert {counts[number] for number in MIX["rest"]} == {0, 1}


@pytest.mark.parametrize("num_workers", [0, 2])
def test_datasets_mix_with_files(num_workers):
    generate("a.rio", 60, first=100)
    options = {"weights": {"a": 1, "b": 1}, "transform": int, "num_workers": num_workers}
    loader = DataLoader({"b": range(60)}, 10, True, files={"a": "a.rio"}, **options)
    seen = flat(islice(loader, 5))
    assert [(info.source, bool(info.path)) for info in loader.last_batch] == [
        ("a", True) if number >= 100 else ("b", False) for number in seen[-10:]
    ]
    resumed = DataLoader({"b": range(60), "a": "a.rio"}, 5, True, **options)
    resumed.load_state_dict(loader.state_dict())
    seen += flat(islice(resumed, 14))
    assert sorted(seen) == [*range(60), *range(100, 160)] and len(loader.dataset) == 120


def test_the_master_shows_the_job_also_after_its_restarts(start_master):
    master = start_master("--data_root=.", "--state_dir=state")
    loader = DataLoader(NUMBERS, 10, True, url=master.url)
    assert len(flat(DataLoader(master.url, 5, dataset=range(7)))) == 7
    batches = iter(loader)
    next(batches), next(batches)
    wait_for(lambda: master.ledger()["done"] == 20)
    assert (master.ledger()["total"], master.ledger("eval")["done"]) == (103, 7)
    master.restart()
    resumed = DataLoader(NUMBERS, 10, True)
    resumed.load_state_dict(master.call("GetCheckpoint"))
    assert flat(resumed) == flat(batches)
    wait_for(lambda: master.ledger()["done"] == 103)


def test_a_master_without_state_learns_of_the_dataset_again(master):
    batches = iter(DataLoader(NUMBERS, 10, True, url=master.url))
    next(batches), next(batches)
    master.restart()
    wait_for(lambda: "train-indexed" in master.call("Status")["datasets"])
    wait_for(lambda: master.ledger("train-indexed")["done"] == 20)
    assert master.ledger()["total"] == 1000


def test_map_takes_a_dataset():
    def double(number):
        note(number)
        return 2 * number

    assert riomaster.map(double, dataset=range(2500), output="out", workers=2).outputs == 2500
    assert outputs() == list(range(0, 5000, 2))
    calls = len(noted())
    riomaster.map(double, dataset=range(2500), output="out")
    assert len(noted()) == calls
    with pytest.raises(riomaster.DataError, match="begun with a dataset of length 2500"):
        riomaster.map(double, dataset=range(2501), output="out")


def test_map_lets_a_bad_index_fail_alone():
    riomaster.map(list, dataset=Faulty(), output="out", batch_size=16, max_failed=1)
    assert len(outputs()) == 99 and [one["index"] for one in failures()] == [42]


def test_a_format_that_is_not_read_shows_this_way():
    Path("a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(riomaster.DataError, match=r"load_dataset.*DataLoader\(dataset\)"):
        len(DataLoader(files="a.csv"))


def test_the_golden_state_resumes():
    golden = json.loads((ROOT / "tests/golden/indexed-v1/state.json").read_text())
    loader = riomaster.Loader(NUMBERS, 7)
    loader.load_state_dict(golden)
    assert flat(loader) == golden["rest"]


def image_folder():
    image, vision = need("PIL.Image"), need("torchvision")
    for number in range(20):
        Path("pictures", str(number % 3)).mkdir(parents=True, exist_ok=True)
        image.new("RGB", (4, 4), (number, 0, 0)).save(f"pictures/{number % 3}/{number}.png")
    dataset = vision.datasets.ImageFolder("pictures", vision.transforms.PILToTensor())
    return dataset, lambda batch: batch[0][:, 0, 0, 0]


def from_csv():
    Path("a.csv").write_text("id,text\n" + "".join(f'{i},"a,\nb"\n' for i in range(20)))
    dataset = need("datasets").Dataset.from_csv("a.csv", cache_dir="hf")
    return dataset, lambda batch: batch["id"]


def of_torch():
    tensors = torch_data.TensorDataset(torch.arange(40))
    parts = [torch_data.Subset(tensors, range(first, first + 10)) for first in (0, 10)]
    return torch_data.ConcatDataset(parts), lambda batch: batch[0]


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("make", [image_folder, from_csv, of_torch])
def test_real_datasets_resume_in_workers(make, start):
    dataset, ids = make()
    loader = DataLoader(dataset, 3, True, num_workers=1, multiprocessing_context=start)
    seen = flat(map(ids, islice(loader, 2)))
    resumed = pickle.loads(pickle.dumps(DataLoader(dataset, 5, True)))
    resumed.load_state_dict(loader.state_dict())
    assert sorted(chain(seen, flat(map(ids, resumed)))) == list(range(20))


def test_more_of_what_programs_ask_of_a_loader():
    loader: DataLoader[int] = DataLoader[int](NUMBERS, 10)
    assert len(loader.batch_sampler) == len(loader) and loader.total_batch_size == 10
    dataset = torch_data.TensorDataset(torch.arange(1000))
    filtered = DataLoader(dataset, 10, where=lambda row: row[0] % 20 == 0).dataset
    assert len(filtered) == 50 and filtered.tensors is dataset.tensors


class Collating(list):
    def __getitems__(self, indices):
        return {"x": [self[index] for index in indices]}


def test_a_dataset_that_collates_is_read_by_record_for_a_filter():
    assert flat(DataLoader(Collating(range(9)), 2, where=lambda x: x % 3 == 0)) == [0, 3, 6]
