import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import riomaster
import torch
from frameworks import RECORDS, die_together, need, once_each, preload, run_until_killed, with_gaps
from harness import PATIENCE
from ranks import run_ranks, starts_its_group
from riomaster.torch import DataLoader

accelerate = need("accelerate")
preload("accelerate")
pytestmark = pytest.mark.usefixtures("small_data")
EPOCHS, WINDOW = 2, 4


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.trained = torch.nn.Parameter(torch.zeros(EPOCHS, RECORDS))

    def forward(self, epoch, numbers):
        return -self.trained[epoch, numbers].sum()


@starts_its_group
def train(_, loading, ways, resume, dies_after):
    """Gives the weights, and what each validation has seen."""
    loader = DataLoader(**{"files": "train.rio", "batch_size": 10, "transform": int} | loading)
    validation = DataLoader(files="val.rio", batch_size=2, transform=int)
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=WINDOW)
    net = Net()
    model, optimizer = accelerator.prepare(net, torch.optim.SGD(net.parameters(), 1))
    if "prepare" in ways:
        loader, validation = accelerator.prepare(loader, validation)
    if "register" in ways:
        accelerator.register_for_checkpointing(loader)
    if resume:
        accelerator.load_state(resume)
    batches, validations = 0, []
    for epoch in range(loader.epoch, EPOCHS):
        for batch in loader:
            with accelerator.accumulate(model):
                loss = model(epoch, batch[: len(batch) - loader.padding])
                accelerator.backward(loss * WINDOW * accelerator.num_processes)
                optimizer.step()
                optimizer.zero_grad()
            if resume and batches == 0:
                assert accelerator.step % WINDOW == 1 or loader._loader._used_up
            if (batches := batches + 1) == dies_after:
                accelerator.save_state("next")
                die_together()
        seen = []
        for batch in validation:
            numbers = accelerator.gather_for_metrics({"n": batch})["n"].tolist()
            real = batch[: len(batch) - validation.padding].tolist()
            assert numbers == accelerator.gather_for_metrics(real)
            assert numbers == accelerator.gather_for_metrics(batch.tolist(), use_gather_object=True)
            seen += numbers
        validations.append(sorted(seen))
    return net.trained.tolist(), validations


@pytest.mark.parametrize(
    ("before", "after", "loading", "ways", "dies_after"),
    [
        (2, 3, {"shuffle": True, "num_workers": 2}, ["prepare"], WINDOW),
        (2, 1, {"transform": with_gaps}, ["prepare", "register"], 5),  # The epoch's last batch.
        (1, 2, {"transform": with_gaps}, ["register"], WINDOW + 2),  # Between two optimizer steps.
        (1, 2, {"transform": with_gaps}, ["prepare"], WINDOW + 2),
    ],
)
def test_killed_and_resumed_at_another_size(before, after, loading, ways, dies_after):
    run_until_killed(before, train, loading, ways, None, dies_after)
    weights, validations = run_ranks(
        after, train, loading, ways, shutil.move("next", "save"), None
    )[0]
    assert weights == [once_each(loading.get("transform", int))] * EPOCHS
    assert validations == [list(range(21))] * EPOCHS


@starts_its_group
def schedule(_, split_batches):
    config = accelerate.DataLoaderConfiguration(split_batches=split_batches)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
    plain = torch.optim.SGD(Net().parameters(), 1)
    optimizer, scheduler = accelerator.prepare(plain, torch.optim.lr_scheduler.StepLR(plain, 1))
    loader = DataLoader(files="train.rio", batch_size=10, transform=int)
    for _ in loader:
        optimizer.step()
        scheduler.step()
    scheduler.step()  # As for a window that has taken the loop's last batches.
    of_ours = scheduler.state_dict()["last_epoch"]
    for _ in accelerator.prepare(torch.utils.data.DataLoader(range(100), batch_size=10)):
        optimizer.step()
        scheduler.step()
    return of_ours - len(loader), scheduler.state_dict()["last_epoch"] - of_ours


@pytest.mark.parametrize("split_batches", [False, True])
def test_scheduler_keeps_step_with_our_loader_and_with_torchs(split_batches):
    assert run_ranks(2, schedule, split_batches) == [(1, 10)] * 2


def numbers(**options):
    return DataLoader(files="train.rio", batch_size=10, shuffle=True, transform=int, **options)


@pytest.fixture
def accelerator():
    yield accelerate.Accelerator(cpu=True)
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


def test_batches_reach_the_device_unless_the_user_places_them(accelerator):
    accelerator.state.device = torch.device("meta")
    loaders = accelerator.prepare(
        numbers(), numbers(), numbers(device="cpu"), device_placement=[None, False, None]
    )
    assert [next(iter(loader)).device.type for loader in loaders] == ["meta", "cpu", "cpu"]


LATE_IMPORT = """
import os, riomaster.torch
loader = riomaster.torch.DataLoader(files="train.rio", batch_size=10, transform=int)
os.environ["ACCELERATE_TORCH_DEVICE"] = "meta"
import accelerate
assert accelerate.Accelerator().prepare(loader) is loader and next(iter(loader)).is_meta
"""


def test_accelerate_may_be_imported_after_the_loader_is_made():
    assert subprocess.run([sys.executable, "-c", LATE_IMPORT], timeout=PATIENCE).returncode == 0


def test_checkpoint_without_a_position_is_refused_until_the_user_chooses_one(accelerator):
    accelerator.save_state("save")
    loader = accelerator.prepare(numbers())
    accelerator.load_state("save")
    with pytest.raises(riomaster.UsageError, match="no position of this loader"):
        train_on(accelerator, loader)
    loader.set_epoch(1)
    assert len(train_on(accelerator, loader)) == 10


def train_on(accelerator, loader, steps=None):
    batches = []
    for batch in itertools.islice(loader, steps):
        accelerator.backward(torch.ones((), requires_grad=True))
        batches.append(batch.tolist())
    return batches


def in_order(files):
    return DataLoader(files=files, batch_size=10, transform=int)


def test_evaluation_that_was_cut_short_is_whole_after_a_load_and_training_goes_on(accelerator):
    train, validation = accelerator.prepare(in_order("train.rio"), in_order("val.rio"))
    train_on(accelerator, train, 3), list(itertools.islice(validation, 2))
    accelerator.load_state(accelerator.save_state("save"))
    assert (len(list(train)), len(list(validation))) == (7, 3)


@pytest.mark.parametrize("load_first", [False, True])
def test_each_state_goes_to_the_loader_of_its_files(accelerator, load_first):
    accelerator.prepare(closed := numbers())
    closed.close()
    for steps in (10, 3):  # As for each epoch anew.
        train_on(accelerator, accelerator.prepare(numbers()), steps)
    accelerator.save_state("save")
    accelerator.free_memory()
    if load_first:
        accelerator.load_state("save")
    other, loader = accelerator.prepare(in_order("val.rio"), numbers())
    if not load_first:
        accelerator.load_state("save")
    assert (len(list(other)), len(list(loader))) == (3, 7)


def test_loss_that_is_repeated_for_a_full_batch_counts_each_record_once(accelerator):
    loader = in_order("val.rio")
    gathered = [accelerator.gather_for_metrics(b.float().mean().repeat(10)) for b in loader]
    assert torch.cat(gathered).mean() == 10


def test_checkpoint_of_a_program_that_has_registered_its_loader_still_loads(accelerator):
    accelerator.register_for_checkpointing(loader := accelerator.prepare(numbers()))
    list(itertools.islice(loader, 3))
    accelerator.save_state("save")
    Path("save/riomaster.json").unlink()
    loader.reset()
    accelerator.load_state("save")
    assert len(list(loader)) == 7


def test_skipping_first_batches_is_refused(accelerator):
    with pytest.raises(riomaster.UsageError, match="Leave out skip_first_batches"):
        list(accelerator.skip_first_batches(numbers(), 3))
    with pytest.raises(riomaster.UsageError, match="Leave out skip_first_batches"):
        list(accelerator.skip_first_batches(accelerator.prepare(numbers()), 3))


@starts_its_group
def read_in_replicas(_, sizes):
    accelerate.Accelerator.multi_device = True  # It would refuse such a layout on CPUs.
    config = accelerate.ParallelismConfig(**sizes)
    loader = numbers(collate_fn=list)
    accelerator = accelerate.Accelerator(cpu=True, parallelism_config=config)
    assert len(loader) == 5
    return [(batch, accelerator.gather_for_metrics(batch)) for batch in loader]


def test_ranks_of_a_replica_get_the_same_batches_and_count_once():
    steps = run_ranks(4, read_in_replicas, {"dp_shard_size": 2, "tp_size": 2})
    assert steps[0] == steps[1] != steps[2] == steps[3]
    assert sorted(number for _, gathered in steps[0] for number in gathered) == list(range(RECORDS))


@starts_its_group
def gather_a_dataset(_):
    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(DataLoader(range(21), 4))
    tensors = [accelerator.gather_for_metrics(batch) for batch in loader]
    objects = [accelerator.gather_for_metrics(batch.tolist()) for batch in loader]
    return torch.cat(tensors).tolist(), list(itertools.chain(*objects))


def test_a_datasets_predictions_are_gathered_in_its_order():
    assert run_ranks(2, gather_a_dataset)[0] == (list(range(21)), list(range(21)))
