import json
import os
import shutil
import sys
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
def test_checkpoint_without_our_counts(capfd, position):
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
    fit(net := Net(), {"batch_size": 7}, "old.ckpt")
    check_trained(net.trained)
    assert ("that epoch starts over" in capfd.readouterr().err) == (position == "missing")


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


def test_what_cannot_be_exact_is_said(start_master, capfd):
    url = start_master("--training_dataset=train.rio").url
    loader = DataLoader(url, 10, transform=int, independent=True)
    trainer = new_trainer(limit_val_batches=0, enable_checkpointing=True)
    trainer.fit(net := Net(), loader)
    check_trained(net.trained)
    assert capfd.readouterr().err.count("one batch ahead") == 1

    loader = DataLoader(files="train.rio", batch_size=10, transform=int)
    loader.skip(13)
    new_trainer(limit_val_batches=0).fit(net := Net(), loader)
    check_trained(net.trained)
    assert "leaves the position that it was given in epoch 1" in capfd.readouterr().err

    net.training_step = lambda *_: net.trained.sum()
    new_trainer(limit_val_batches=0).fit(net, [loader, DataLoader(files="val.rio", transform=int)])
    assert "only with one training loader" in capfd.readouterr().err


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


@pytest.mark.parametrize("batches", [5, 7])
def test_save_between_manual_steps_is_warned_of(capfd, batches):
    class Manual(Net):
        def training_step(self, batch, index):
            self.manual_backward(super().training_step(batch, index))
            if index % 5 == 4:
                self.optimizers().step()

    def save(trainer, _):
        if trainer.fit_loop.epoch_loop.total_batch_idx + 1 == batches:
            trainer.save_checkpoint("save.ckpt")

    (net := Manual()).automatic_optimization = False
    fit(net, callbacks=Hooks(["train_batch_end"], save))
    assert ("save only after a step" in capfd.readouterr().err) == (batches == 7)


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
