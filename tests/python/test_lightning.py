import json
import os
import pickle
import shutil
import sys
import types
from itertools import chain
from pathlib import Path

import pytest
import riomaster
import torch
from frameworks import RECORDS, die_together, need, once_each, preload, run_until_killed, with_gaps
from harness import PATIENCE, ROOT, free_port, generate
from ranks import run_ranks, starts_its_group
from riomaster.torch import DataLoader

lightning = need("lightning")
preload("lightning")
pytestmark = [pytest.mark.usefixtures("small_data"), pytest.mark.filterwarnings("ignore")]
EPOCHS = 2
VALIDATION = list(range(21))


class Net(lightning.LightningModule):
    def __init__(self, estimates=False):
        super().__init__()
        self.trained = torch.nn.Parameter(torch.zeros(4, RECORDS))
        self.estimates = estimates
        self.validations = []  # For each, its epoch and this rank's records.

    def training_step(self, batch, _):
        trainer = self.trainer
        weight = trainer.world_size * trainer.accumulate_grad_batches
        real = batch[: len(batch) - trainer.train_dataloader.padding]
        return -weight * self.trained[self.current_epoch, real].sum()

    def on_validation_start(self):
        self.seen = []

    def validation_step(self, batch, _):
        self.seen += batch[: len(batch) - self.trainer.val_dataloaders.padding].tolist()

    def on_validation_epoch_end(self):
        if not self.trainer.sanity_checking:
            self.validations.append((self.current_epoch, self.seen))

    def on_save_checkpoint(self, checkpoint):
        checkpoint["validations"] = self.validations

    def on_load_checkpoint(self, checkpoint):
        self.validations = checkpoint["validations"]

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches > 0
        optimizer = torch.optim.SGD(self.parameters(), 1)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=1)]


class Hooks(lightning.Callback):
    """Calls `act(trainer, hook)` in each of the hooks named."""

    def __init__(self, hooks, act):
        for hook in hooks:
            setattr(self, f"on_{hook}", self._caller(hook, act))

    @staticmethod
    def _caller(hook, act):
        return lambda trainer, *_: None if trainer.sanity_checking else act(trainer, hook)


def new_trainer(**options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    defaults = {"max_epochs": EPOCHS, "enable_checkpointing": False}
    return lightning.Trainer(accelerator="cpu", **quiet | defaults | options)


def fit(net, loading=None, resume=None, **options):
    loading = {"files": "train.rio", "batch_size": 10, "transform": int} | (loading or {})
    trainer = new_trainer(**options)
    validation = DataLoader(files="val.rio", batch_size=4, transform=int, shuffle=True)
    with DataLoader(**loading) as loader, validation:
        trainer.fit(net, loader, validation, ckpt_path=resume)
    return trainer


def check_trained(weights, transform=int, epochs=EPOCHS):
    expected = [once_each(transform)] * epochs + [[0] * RECORDS] * (4 - epochs)
    torch.testing.assert_close(weights.detach(), torch.tensor(expected, dtype=torch.float))


def epochs_validated(net):
    assert all(sorted(seen) == VALIDATION for _, seen in net.validations)
    return [epoch for epoch, _ in net.validations]


@pytest.mark.parametrize("through_master", [False, True])
def test_every_epoch_and_validation_is_whole(start_master, through_master):
    net, options = Net(), {"batch_size": 10, "transform": int}
    if through_master:
        url = start_master("--training_dataset=train.rio", "--eval_dataset=val.rio").url
        loaders = DataLoader(url, **options), DataLoader(url, dataset="eval", **options)
    else:
        loaders = [DataLoader(files=f, shuffle=True, **options) for f in ("train.rio", "val.rio")]
    trainer = new_trainer(max_epochs=4, val_check_interval=0.5)
    trainer.fit(net, *loaders)
    check_trained(net.trained, epochs=4)
    assert epochs_validated(net) == [0, 0, 1, 1, 2, 2, 3, 3]
    for _ in range(2):
        trainer.validate(net, loaders[1], verbose=False)
    assert len(epochs_validated(net)) == 10


EVERY_HOOK = [
    f"{part}_{edge}"
    for part in ("train_epoch", "train_batch", "validation", "validation_batch")
    for edge in ("start", "end")
] + ["train_end"]


def save_everywhere(loading, **options):
    """Runs unbroken, and gives the model and a checkpoint from every hook of the first epoch."""
    saves = []

    def save(trainer, hook):
        if trainer.current_epoch == 0 or "batch" not in hook:
            saves.append(f"{len(saves)}-{hook}.ckpt")
            trainer.save_checkpoint(saves[-1])

    fit(net := Net(), loading, callbacks=Hooks(EVERY_HOOK, save), **options)
    return net, saves


@pytest.mark.parametrize(
    ("loading", "then", "options"),
    [
        ({"shuffle": True}, 10, {}),
        ({"shuffle": True}, 25, {"accumulate_grad_batches": 5, "val_check_interval": 0.5}),
        ({"shuffle": True}, 7, {"accumulate_grad_batches": 3, "max_steps": 1000}),
        ({"transform": with_gaps}, 10, {"accumulate_grad_batches": 2}),
        ({"transform": with_gaps}, 4, {"accumulate_grad_batches": 4, "check_val_every_n_epoch": 2}),
    ],
)
@pytest.mark.parametrize("estimates", [False, True])
def test_save_from_any_hook_resumes_exactly(loading, then, options, estimates):
    unbroken, saves = save_everywhere(loading, **options)
    check_trained(unbroken.trained, transform := loading.get("transform", int))
    assert set(epochs_validated(unbroken)) >= {1}
    for save in saves[estimates::2]:
        trainer = fit(net := Net(estimates), loading | {"batch_size": then}, save, **options)
        print(save)
        check_trained(net.trained, transform)
        assert epochs_validated(net) == epochs_validated(unbroken)
        assert trainer.lr_scheduler_configs[0].scheduler.last_epoch == EPOCHS


def test_epoch_that_max_steps_cut_short_is_finished_by_the_next_run():
    saving = {"enable_checkpointing": True, "default_root_dir": "."}
    trainer = fit(Net(), {"shuffle": True}, max_steps=13, **saving)
    fit(net := Net(), {"batch_size": 6}, trainer.checkpoint_callback.best_model_path)
    check_trained(net.trained)
    assert epochs_validated(net) == [0, 1]


def test_limited_epochs_resume_with_the_same_batches():
    options = {"limit_train_batches": 4, "num_sanity_val_steps": 0, "limit_val_batches": 0}
    unbroken, saves = save_everywhere({"shuffle": True}, **options)
    assert unbroken.trained.sum(1).tolist() == [40, 40, 0, 0]
    for save in saves:
        fit(net := Net(), {"shuffle": True}, save, **options)
        assert torch.equal(net.trained, unbroken.trained), save


def test_rest_that_drop_last_leaves_out_still_ends_the_epoch():
    _, saves = save_everywhere({"drop_last": True})
    save = [save for save in saves if "train_batch_end" in save][8]
    trainer = fit(net := Net(), {"drop_last": True, "batch_size": 20}, save)
    assert net.trained.sum(1).tolist() == [90, 100, 0, 0] and epochs_validated(net) == [0, 1]
    assert trainer.lr_scheduler_configs[0].scheduler.last_epoch == EPOCHS


@pytest.mark.parametrize("position", ["as the first release saved it", "missing"])
def test_checkpoint_without_our_counts(position):
    _, saves = save_everywhere({"shuffle": True})
    checkpoint = torch.load([save for save in saves if "train_batch_end" in save][3])
    states = checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    assert states[0].pop("lightning") == {
        "batches": 4,
        "total": 4,
        "epoch_length": 10,
        "validations": 0,
    }
    if position == "missing":
        states.clear()
        checkpoint["state_dict"]["trained"].zero_()
    torch.save(checkpoint, "old.ckpt")
    loader = DataLoader(files="train.rio", batch_size=7, transform=int)
    if position == "missing":
        with pytest.raises(riomaster.UsageError, match=r"no position in epoch 0.*loader\.reset"):
            fit(Net(), resume="old.ckpt")
        loader.reset()
    new_trainer(limit_val_batches=0).fit(net := Net(), loader, ckpt_path="old.ckpt")
    check_trained(net.trained)


def test_search_for_a_learning_rate_costs_no_records():
    net, trainer = Net(), new_trainer()
    net.lr = 1
    loader = DataLoader(files="train.rio", batch_size=10, transform=int, shuffle=True)
    lightning.pytorch.tuner.Tuner(trainer).lr_find(net, loader, num_training=13, update_attr=False)
    trainer.fit(net, loader)
    check_trained(net.trained)


def test_loader_that_a_data_module_makes_anew_for_each_epoch():
    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            return DataLoader(files="train.rio", batch_size=10, transform=int, shuffle=True)

    def save(trainer, _):
        if trainer.global_step == 14:
            trainer.save_checkpoint("save.ckpt")

    options = {"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1, "limit_val_batches": 0}
    new_trainer(callbacks=Hooks(["train_batch_end"], save), **options).fit(Net(), Data())
    new_trainer(**options).fit(net := Net(estimates=True), Data(), ckpt_path="save.ckpt")
    check_trained(net.trained, epochs=3)


def numbers(**options):
    return DataLoader(**{"files": "train.rio", "batch_size": 10, "transform": int} | options)


class Wrapper:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield from self.loader

    def __len__(self):
        return len(self.loader)


class Forwarding(Wrapper):
    def __getattr__(self, name):
        return getattr(self.loader, name)


def skipped(steps):
    (loader := numbers()).skip(steps)
    return loader


@pytest.mark.parametrize(
    ("loaders", "message"),
    [
        (lambda: [DataLoader("http://127.0.0.1:1", independent=True)], "Leave out independent"),
        (lambda: [skipped(13)], "was given a position in epoch 1"),
        (lambda: [[numbers(), numbers()]], "several training loaders"),
        (lambda: [{"a": numbers(), "b": [1, 2]}], "several training loaders"),
        (lambda: [Wrapper(numbers())], "Give Lightning the loader itself"),
        (lambda: [map(abs, numbers())], "Give Lightning the loader itself"),
        (lambda: [Forwarding(numbers())], "Give Lightning the loader itself"),
        (lambda: [numbers(), Wrapper(numbers(shuffle=True))], "Give Lightning the loader itself"),
        (lambda: [numbers()] * 2, "second loop"),
        (
            lambda: [numbers(), numbers(files={"a": "val.rio"}, weights={"a": 1})],
            "limit_val_batches",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused(loaders, message):
    with pytest.raises(riomaster.UsageError, match=message):
        new_trainer(limit_val_batches=float(len(given := loaders()) > 1)).fit(net := Net(), *given)
    assert not net.trained.any()


class Pickling(lightning.Callback):
    def on_fit_start(self, trainer, _):
        assert pickle.loads(pickle.dumps(trainer)).max_epochs == EPOCHS


def test_programs_without_our_loader_may_share_callbacks_and_pickle_their_trainer():
    callbacks = [Pickling()]
    for loader in ([torch.arange(RECORDS)], [torch.arange(RECORDS)]):
        new_trainer(callbacks=callbacks, limit_val_batches=0).fit(net := Unaware(), loader)
        check_trained(net.trained)


def test_data_module_may_loop_over_other_loaders_and_a_step_may_fetch_for_itself():
    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            assert len(list(numbers(shuffle=True))) == 10
            return numbers()

        def on_before_batch_transfer(self, batch, _):
            next(iter(numbers(shuffle=True)))
            return batch

    class Fetching(Net):
        def training_step(self, dataloader_iter):
            return super().training_step(next(dataloader_iter)[0], 0)

    for net in (Net(), Fetching()):
        new_trainer(limit_val_batches=0).fit(net, Data())
        check_trained(net.trained)


def test_search_for_a_batch_size_costs_no_records():
    class Data(lightning.LightningDataModule):
        batch_size = 2

        def train_dataloader(self):
            return numbers(batch_size=self.batch_size, shuffle=True)

        def val_dataloader(self):
            return []

    net, data, trainer = Net(), Data(), new_trainer(limit_val_batches=0)
    lightning.pytorch.tuner.Tuner(trainer).scale_batch_size(net, datamodule=data, max_trials=3)
    trainer.fit(net, data)
    check_trained(net.trained)


def test_trainer_without_our_callback_is_refused():
    (trainer := new_trainer(limit_val_batches=0)).callbacks = []
    with pytest.raises(riomaster.UsageError, match="without riomaster's callback"):
        trainer.fit(Net(), numbers())


def test_version_that_lacks_a_part_is_named_only_to_our_users(monkeypatch):
    monkeypatch.setattr(lightning.pytorch.loops._FitLoop, "is_resuming", property())
    with pytest.raises(riomaster.UsageError, match=r"lacks fit_loop\.is_resuming.*lightning==2\.6"):
        fit(Net())
    new_trainer(limit_train_batches=0, limit_val_batches=0).fit(Net(), [1])


def test_subclass_that_changes_the_batches_resumes():
    class Reversing(DataLoader):
        def __iter__(self):
            for batch in super().__iter__():
                yield batch.flip(0)

    def save(trainer, _):
        if trainer.global_step == 14:
            trainer.save_checkpoint("save.ckpt")

    for resume, size in ((None, 10), ("save.ckpt", 7)):
        trainer = new_trainer(callbacks=Hooks(["train_batch_end"], save), limit_val_batches=0)
        loader = Reversing(files="train.rio", batch_size=size, transform=int, shuffle=True)
        trainer.fit(net := Net(), loader, ckpt_path=resume)
        check_trained(net.trained)


def test_the_older_package_name_resumes_too():
    older = need("pytorch_lightning")

    class Older(older.LightningModule):
        training_step, configure_optimizers = Net.training_step, Net.configure_optimizers

        def __init__(self):
            super().__init__()
            self.trained, self.estimates = torch.nn.Parameter(torch.zeros(4, RECORDS)), False

    (trainer := older.Trainer(max_steps=13, logger=False)).fit(Older(), numbers())
    resume = trainer.checkpoint_callback.best_model_path
    older.Trainer(max_epochs=2, logger=False).fit(net := Older(), numbers(), ckpt_path=resume)
    check_trained(net.trained)


def test_deepspeed_finds_the_batch_size():
    (trainer := new_trainer())._data_connector.attach_data(net := Net(), numbers(batch_size=7))
    net.trainer = trainer
    select = lightning.pytorch.strategies.DeepSpeedStrategy._auto_select_batch_size
    assert select(types.SimpleNamespace(lightning_module=net)) == 7


@pytest.mark.parametrize("accumulation", [1, 3])
def test_schedule_made_for_the_length_ends_with_a_filter_too(accumulation):
    class Scheduled(Net):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 1)
            steps = self.trainer.estimated_stepping_batches
            self.schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
            return [optimizer], [{"scheduler": self.schedule, "interval": "step"}]

    def save(trainer, _):
        if trainer.global_step == 3:
            trainer.save_checkpoint("save.ckpt")

    options = {
        "accumulate_grad_batches": accumulation,
        "callbacks": Hooks(["train_batch_end"], save),
    }
    for resume in (None, "save.ckpt"):
        fit(net := Scheduled(), {"transform": with_gaps, "batch_size": 2}, resume, **options)
        assert net.schedule.last_epoch == net.schedule.total_iters


def test_golden_counts_resume():
    def save(trainer, _):
        if trainer.fit_loop.epoch_loop.total_batch_idx == 16:
            trainer.save_checkpoint("save.ckpt")

    fit(Net(), callbacks=Hooks(["train_batch_end"], save), accumulate_grad_batches=5)
    checkpoint = torch.load("save.ckpt")
    (state,) = checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    golden = ROOT / "tests/golden/v2/lightning.json"
    state["lightning"] = json.loads(golden.read_text())
    torch.save(checkpoint, "save.ckpt")
    fit(net := Net(), resume="save.ckpt", accumulate_grad_batches=5)
    check_trained(net.trained)
    assert epochs_validated(net) == [0, 1]


def test_hook_that_sets_the_epoch_changes_nothing():
    def act(trainer, hook):
        if hook == "train_epoch_start":
            trainer.train_dataloader.sampler.set_epoch(trainer.current_epoch)
        elif trainer.fit_loop.epoch_loop.total_batch_idx == 12:
            trainer.save_checkpoint("save.ckpt")

    hooks = Hooks(["train_epoch_start", "train_batch_end"], act)
    for resume in (None, "save.ckpt"):
        fit(net := Net(), {"shuffle": True}, resume, callbacks=hooks, accumulate_grad_batches=5)
        check_trained(net.trained)


def test_hook_may_loop_over_the_training_loader_only_at_the_end():
    def peek_in(hook):
        return Hooks([hook], lambda trainer, _: next(iter(trainer.train_dataloader)))

    for hook in ("train_start", "train_epoch_start", "train_batch_end", "validation_end"):
        with pytest.raises(riomaster.UsageError, match="second loop"):
            fit(Net(), callbacks=peek_in(hook))
    fit(net := Net(), callbacks=peek_in("train_end"))
    check_trained(net.trained)
    peeks = Hooks(EVERY_HOOK, lambda trainer, _: trainer.train_dataloader.peek())
    fit(net := Net(), {"shuffle": True}, callbacks=peeks)
    check_trained(net.trained)


@pytest.mark.parametrize("own_optimizer", [False, True])
@pytest.mark.parametrize("batches", [5, 7])
def test_save_between_manual_steps_goes_back_to_the_last(batches, own_optimizer):
    class Manual(Net):
        def training_step(self, batch, index):
            optimizer = self.optimizers(use_pl_optimizer=not own_optimizer)
            if index % 5 == 0:
                optimizer.zero_grad()
            self.manual_backward(super().training_step(batch, index))
            if index % 5 == 4:
                optimizer.step()

    def save(trainer, _):
        if trainer.fit_loop.epoch_loop.total_batch_idx + 1 == batches:
            trainer.save_checkpoint("save.ckpt")

    for resume in (None, "save.ckpt"):
        (net := Manual()).automatic_optimization = False
        fit(net, resume=resume, callbacks=Hooks(["train_batch_end"], save))
        check_trained(net.trained)


class Unaware(Net):
    """Written by someone who has not heard of padding."""

    def training_step(self, batch, _):
        return -self.trainer.world_size * self.trained[self.current_epoch, batch].sum()

    def validation_step(self, batch, _):
        self.log("mean", batch.float().mean(), sync_dist=True)

    def predict_step(self, batch):
        return batch.tolist()


@starts_its_group
def pad_as_a_rank(_):
    trainer = fit(net := Unaware(), {"transform": with_gaps}, devices=3, strategy="ddp")
    validation = numbers(files="val.rio", batch_size=2, transform=with_gaps)
    mean = trainer.validate(net, validation, verbose=False)[0]["mean"]
    return net.trained, mean, trainer.predict(net, validation)


def test_padding_has_no_weight_in_gradients_logs_and_predictions():
    weights, means, predictions = zip(*run_ranks(3, pad_as_a_rank), strict=True)
    check_trained(weights[0], with_gaps)
    assert means == pytest.approx([16] * 3)
    assert sorted(n for rank in predictions for batch in rank for n in batch) == VALIDATION[12:]


class InReplicas(Net):
    def configure_model(self):
        self.batches = []

    def train_dataloader(self):
        return numbers(shuffle=True, num_workers=1, transform=lambda r: (int(r), torch.rand(())))

    def training_step(self, batch, _):
        self.batches.append([part.tolist() for part in batch])
        return self.trained.sum()


@starts_its_group
def fit_in_replicas(_):
    lightning.seed_everything(0, workers=True)
    strategy = lightning.pytorch.strategies.ModelParallelStrategy(2, 2)
    trainer = new_trainer(devices=4, strategy=strategy, max_epochs=1, limit_val_batches=0)
    trainer.fit(net := InReplicas())
    return net.batches


def test_tensor_parallel_ranks_get_the_same_batches_and_replicas_their_own():
    batches = run_ranks(4, fit_in_replicas)
    assert batches[0] == batches[1] and batches[2] == batches[3]
    records, drawn = zip(*batches[0], *batches[2], strict=True)
    assert sorted(chain(*records)) == list(range(RECORDS)) and len(set(chain(*drawn))) == RECORDS


@starts_its_group
def run_fabric(_, size, replica, resume):
    parallel = lightning.fabric.strategies.ModelParallelStrategy(print, size // replica, replica)
    fabric = lightning.Fabric(
        accelerator="cpu", strategy=parallel if replica > 1 else "ddp", devices=size
    )
    fabric.launch()
    loader, other = fabric.setup_dataloaders(
        numbers(shuffle=True, collate_fn=list), torch.utils.data.DataLoader(range(12))
    )
    assert len(other) == 12 * replica // size
    if resume:
        loader.load_state_dict(torch.load("save"))
    seen = []
    for epoch in range(loader.epoch, 3):
        for step, batch in enumerate(loader):
            seen += [(epoch, number) for number in batch[: len(batch) - loader.padding]]
            if (epoch, step, resume) == (1, 1, False):
                torch.save(loader.state_dict(), "save") if fabric.is_global_zero else None
                return seen
    return seen


@pytest.mark.parametrize("replica", [1, 2])
def test_fabric_resumes_at_another_size(replica):
    first = run_ranks(2 * replica, run_fabric, 2 * replica, replica, False)[::replica]
    size = 3 if replica == 1 else 2
    second = run_ranks(size, run_fabric, size, replica, True)[::replica]
    assert sorted(chain(*first, *second)) == [(e, n) for e in range(3) for n in range(RECORDS)]


@starts_its_group
def fit_as_a_rank(_, size, loading, resume, dies_after):
    def save_and_die(trainer, hook):
        if (hook, trainer.global_step) == dies_after:
            trainer.save_checkpoint("next.ckpt")
            die_together()

    hooks = Hooks(["train_batch_end", "train_epoch_end"], save_and_die)
    options = {"devices": size, "strategy": "ddp", "accumulate_grad_batches": 2}
    fit(net := Net(), loading, resume, callbacks=hooks, **options)
    return net.trained, net.validations


@pytest.mark.parametrize(
    ("loading", "dies_after"),
    [
        ({"shuffle": True, "num_workers": 2}, ("train_batch_end", 1)),
        ({"transform": with_gaps}, ("train_batch_end", 3)),
        ({"shuffle": True, "transform": with_gaps}, ("train_epoch_end", 3)),
    ],
)
def test_killed_on_2_ranks_and_resumed_on_3(loading, dies_after):
    run_until_killed(2, fit_as_a_rank, 2, loading, None, dies_after)
    results = run_ranks(3, fit_as_a_rank, 3, loading, shutil.move("next.ckpt", "save.ckpt"), None)
    check_trained(results[0][0], loading.get("transform", int))
    validations = list(zip(*(validations for _, validations in results), strict=True))
    assert [ranks[0][0] for ranks in validations] == [0, 1]
    for ranks in validations[dies_after[0] == "train_epoch_end" :]:
        assert sorted(number for _, seen in ranks for number in seen) == VALIDATION


SPAWNING = """
import sys, torch
from test_lightning import Net, check_trained, fit
if __name__ == "__main__":
    fit(net := Net(), {"shuffle": True}, devices=2, strategy=sys.argv[1])
    check_trained(net.trained)
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn", "ddp_fork"])
def test_lightning_starts_the_processes(spawn, strategy):
    Path("main.py").write_text(SPAWNING)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    assert spawn([sys.executable, "main.py", strategy], env=environment).wait(PATIENCE) == 0


class MixNet(Net):
    """Row 0 of the weights counts the records of one source, and row 1 those of the other."""

    def training_step(self, batch, _):
        return -self.trainer.accumulate_grad_batches * self.trained[batch[0], batch[1]].sum()


@pytest.mark.parametrize(
    "options",
    [
        {"max_steps": 5, "accumulate_grad_batches": 2, "val_check_interval": 4},
        {"limit_train_batches": 5},
    ],
)
def test_mix_resumes_exactly_from_any_hook(options):
    loading = {
        "files": {"0": "train.rio", "1": "val.rio"},
        "weights": {"0": 1, "1": 1},
        "transform": lambda record, info: (int(info.source), int(record)),
        "with_info": True,
    }
    saves = []

    def save(trainer, hook):
        saves.append(f"{len(saves)}-{hook}.ckpt")
        trainer.save_checkpoint(saves[-1])

    hooks = [hook for hook in EVERY_HOOK if "validation_batch" not in hook]
    fit(unbroken := MixNet(), loading, callbacks=Hooks(hooks, save), **options)
    assert unbroken.trained.sum(1).tolist() == pytest.approx([50, 50, 0, 0], abs=2)
    for path in saves:
        fit(net := MixNet(), loading, path, **options)
        assert torch.equal(net.trained, unbroken.trained), path
        assert epochs_validated(net) == epochs_validated(unbroken), path


def test_mix_that_is_made_anew_for_each_epoch_goes_on_also_after_a_trial_or_a_resume():
    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            weights = {"0": 1 + self.trainer.current_epoch}
            return numbers(
                files={"0": "train.rio"}, weights=weights, transform=lambda r: (0, int(r))
            )

    def save(trainer, hook):
        saves.append(f"{len(saves)}-{hook}.ckpt")
        trainer.save_checkpoint(saves[-1])

    saves = []
    options = {"max_epochs": 5, "limit_train_batches": 2, "limit_val_batches": 0}
    options |= {"reload_dataloaders_every_n_epochs": 1}
    hooks = Hooks(["train_epoch_start", "train_batch_end", "train_epoch_end"], save)
    new_trainer(callbacks=hooks, **options).fit(MixNet(), Data())
    for resume in (None, *saves):
        new_trainer(**options).fit(net := MixNet(), Data(), ckpt_path=resume)
        assert net.trained[0].tolist() == once_each(), resume
    (trainer := new_trainer(**options | {"max_epochs": 2})).fit(net := MixNet(), Data())
    trainer.fit_loop.max_epochs = 5
    trainer.fit(net, Data())
    assert net.trained[0].tolist() == once_each()
    net = MixNet()
    net.lr, finder = (
        1,
        lightning.pytorch.callbacks.LearningRateFinder(num_training_steps=3, update_attr=False),
    )
    new_trainer(callbacks=finder, **options).fit(net, Data())
    assert net.trained[0].tolist() == once_each()


def test_epochs_grow_with_their_files_and_resume():
    loading = {"files": "grown/*.rio", "grow": True, "shuffle": True, "batch_size": 4}
    generate("grown/0.rio", 30)

    def grow_and_save(trainer, hook):
        if hook == "train_epoch_end":
            generate(f"grown/{trainer.current_epoch + 1}.rio", 20, 30 + 20 * trainer.current_epoch)
        elif trainer.global_step == 10:
            trainer.save_checkpoint("save.ckpt")

    hooks = Hooks(["train_epoch_end", "train_batch_end"], grow_and_save)
    fit(net := Net(), loading, callbacks=hooks, max_epochs=3)
    assert net.trained.tolist() == [[1] * n + [0] * (RECORDS - n) for n in (30, 50, 70, 0)]
    fit(resumed := Net(), loading, "save.ckpt", max_epochs=3)
    assert resumed.trained.tolist() == [[1] * n + [0] * (RECORDS - n) for n in (30, 50, 90, 0)]
    assert epochs_validated(net) == epochs_validated(resumed) == [0, 1, 2]
