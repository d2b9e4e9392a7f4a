import contextlib
import io
import shutil

import pytest
import torch
from frameworks import RECORDS, die_together, need, once_each, preload, run_until_killed, with_gaps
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
def train(_, loading, resume, dies_after):
    """Gives the weights, and what each validation has seen."""
    loader = DataLoader(**{"files": "train.rio", "batch_size": 10, "transform": int} | loading)
    validation = DataLoader(files="val.rio", batch_size=2, transform=int)
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=WINDOW)
    net = Net()
    model, optimizer, loader = accelerator.prepare(
        net, torch.optim.SGD(net.parameters(), 1), loader
    )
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
                assert accelerator.step % WINDOW == 1 or loader._used_up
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
    ("before", "after", "loading", "dies_after"),
    [
        (2, 3, {"shuffle": True, "num_workers": 2}, WINDOW),
        (2, 1, {"transform": with_gaps}, 5),  # The epoch's last batch.
        (1, 2, {"transform": with_gaps}, WINDOW + 2),  # Between two optimizer steps.
    ],
)
def test_killed_and_resumed_at_another_size(before, after, loading, dies_after):
    run_until_killed(before, train, loading, None, dies_after)
    weights, validations = run_ranks(after, train, loading, shutil.move("next", "save"), None)[0]
    assert weights == [once_each(loading.get("transform", int))] * EPOCHS
    assert validations == [list(range(21))] * EPOCHS


@starts_its_group
def schedule(_, split_batches):
    config = accelerate.DataLoaderConfiguration(split_batches=split_batches)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
    plain = torch.optim.SGD(Net().parameters(), 1)
    optimizer, scheduler = accelerator.prepare(plain, torch.optim.lr_scheduler.StepLR(plain, 1))
    loader = DataLoader(files="train.rio", batch_size=10, transform=int)
    with contextlib.redirect_stderr(io.StringIO()) as said:
        for _ in loader:
            optimizer.step()
            scheduler.step()
    return scheduler.state_dict()["last_epoch"] / len(loader), "split_batches" in said.getvalue()


def test_scheduler_keeps_pace_or_is_warned_of():
    assert run_ranks(2, schedule, False) == [(2, True)] * 2
    assert run_ranks(2, schedule, True) == [(1, False)] * 2
