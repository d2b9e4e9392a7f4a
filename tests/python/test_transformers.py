import json
import shutil
from pathlib import Path

import pytest
import riomaster
import torch
from frameworks import RECORDS, die_together, need, once_each, preload, run_until_killed, with_gaps
from harness import generate
from ranks import run_ranks, starts_its_group
from riomaster.torch import DataLoader

transformers = need("transformers")
preload("riomaster.transformers")
pytestmark = pytest.mark.usefixtures("small_data")
EPOCHS = 2
VALIDATION = list(range(21))


class Net(torch.nn.Module):
    """Trainer takes the loss of a model with **kwargs as it is, summed over ranks and batches."""

    def __init__(self):
        super().__init__()
        self.trained = torch.nn.Parameter(torch.zeros(EPOCHS + 1, RECORDS))

    def forward(self, epoch, labels, **_):
        if self.training:
            return {"loss": -self.trained[epoch, labels].sum()}
        return {"loss": labels.float().mean(), "logits": 2 * labels}


def sample(record, info):
    return {"epoch": min(info.epoch, EPOCHS), "labels": int(record)}


def sample_with_gaps(record, info):
    return None if with_gaps(record) is None else sample(record, info)


def metrics(result):
    return {"seen": sorted(result.label_ids.tolist())}


def new_arguments(**options):
    defaults = {
        "num_train_epochs": EPOCHS,
        "eval_strategy": "epoch",
        "save_steps": 1,
        "optim": "sgd",
        "learning_rate": 1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "output_dir": "saves",
    }
    return transformers.TrainingArguments(use_cpu=True, disable_tqdm=True, **defaults | options)


def load(**options):
    defaults = {"files": "train.rio", "batch_size": 10, "transform": sample}
    return DataLoader(with_info=True, **defaults | options)


def new_trainer(loading, callbacks=(), **options):
    return riomaster.transformers.Trainer(
        Net(),
        new_arguments(**options),
        train_dataset=load(**loading),
        eval_dataset=load(files="val.rio", batch_size=4, shuffle=True),
        compute_metrics=metrics,
        callbacks=list(callbacks),
    )


def check(weights, history, loading, epochs_evaluated=(1, 2)):
    transform = with_gaps if loading.get("transform") is sample_with_gaps else int
    assert weights.tolist() == [once_each(transform)] * EPOCHS + [[0] * RECORDS]
    evaluations = [entry for entry in history if "eval_seen" in entry]
    assert [entry["epoch"] for entry in evaluations] == list(epochs_evaluated)
    for entry in evaluations:
        assert entry["eval_seen"] == VALIDATION and entry["eval_loss"] == pytest.approx(10)


def train(loading, resume=None, **options):
    trainer = new_trainer(loading, **options)
    trainer.train(resume and str(resume))
    return trainer.model.trained.detach(), trainer.state.log_history


@pytest.mark.parametrize(
    ("loading", "then", "options"),
    [
        ({"shuffle": True}, 7, {"gradient_accumulation_steps": 3}),
        ({"shuffle": True}, 30, {"gradient_accumulation_steps": 2, "save_strategy": "epoch"}),
        ({"transform": sample_with_gaps}, 4, {"gradient_accumulation_steps": 4}),
        ({"transform": sample_with_gaps}, 25, {}),
    ],
)
def test_any_checkpoint_resumes_exactly(loading, then, options):
    check(*train(loading, **options), loading)
    saves = list(Path("saves").iterdir())
    assert len(saves) >= EPOCHS
    for save in saves:
        result = train(loading | {"batch_size": then}, save, output_dir="later", **options)
        check(*result, loading)


def test_max_steps_counts_across_epochs_and_resumes():
    loading = {"transform": sample_with_gaps}
    check(*train(loading, max_steps=14), loading)
    for save in ("saves/checkpoint-5", "saves/checkpoint-14"):
        check(*train(loading, save, max_steps=14, output_dir="later"), loading)


def test_save_before_the_optimizer_step_repeats_its_batches():
    class SaveEarly(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **_):
            if state.global_step == 3:
                trainer._save_checkpoint(trainer.model, None)  # As enable_jit_checkpoint does.

    options = {"gradient_accumulation_steps": 2, "save_strategy": "no"}
    trainer = new_trainer({"shuffle": True}, [SaveEarly()], **options)
    trainer.train()
    check(*train({}, "saves/checkpoint-3", **options), {})


def test_resume_goes_on_past_a_rest_that_is_all_filtered():
    train({})
    loading = {"transform": sample_with_gaps}
    weights, history = train(loading, "saves/checkpoint-9", output_dir="later")
    assert weights.tolist()[:2] == [[1] * 90 + [0] * 10, once_each(with_gaps)]
    assert [entry["epoch"] for entry in history if "eval_seen" in entry] == [1, 2]
    with pytest.raises(riomaster.UsageError, match="no batch in epoch 0"):
        train({"transform": lambda *_: None})


def test_callback_may_not_take_batches_away():
    class Peek(transformers.TrainerCallback):
        def on_epoch_begin(self, *_, train_dataloader, **__):
            next(iter(train_dataloader))

    with pytest.raises(riomaster.UsageError, match="second loop"):
        train({}, callbacks=[Peek()])


def test_predictions_that_cannot_be_sorted_are_refused():
    trainer = new_trainer({}, eval_do_concat_batches=False)
    trainer.compute_metrics = None
    assert len(trainer.predict(load(files="val.rio")).predictions) == 3
    with pytest.raises(riomaster.UsageError, match="leave out eval_do_concat_batches"):
        trainer.predict(load(files="val.rio", shuffle=True))


@pytest.mark.parametrize(("epochs", "accumulation"), [(2, 1), (2, 3), (1.5, 2)])
def test_schedule_ends_at_0_with_a_filter_and_after_a_resume(epochs, accumulation):
    options = {"num_train_epochs": epochs, "gradient_accumulation_steps": accumulation}
    options |= {"lr_scheduler_type": "linear", "eval_strategy": "no", "save_steps": 5}
    for resume, size in ((None, 2), ("saves/checkpoint-5", 2), ("saves/checkpoint-10", 5)):
        trainer = new_trainer({"transform": sample_with_gaps, "batch_size": size}, **options)
        trainer.train(resume)
        assert trainer.lr_scheduler.get_last_lr() == [0, 0][: len(trainer.optimizer.param_groups)]
        assert trainer.state.global_step == trainer.state.max_steps
        trained = trainer.model.trained.detach() > 0
        assert trained[0].tolist() == list(map(bool, once_each(with_gaps)))
        assert trained[1].sum() == (56 if epochs == 2 else 28)


def test_version_that_lacks_a_part_is_named(monkeypatch):
    monkeypatch.setattr(transformers.Trainer, "_save_checkpoint", lambda self, step: None)
    with pytest.raises(riomaster.UsageError, match=r"lacks _save_checkpoint.*transformers==5"):
        new_trainer({})


@starts_its_group
def train_in_replicas(_, how):
    trainer = new_trainer({"shuffle": True}, save_strategy="no")
    if how == "tp":
        trainer.model._tp_size = 2
    else:
        mesh = torch.distributed.init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "pp"))
        trainer.model._device_mesh = mesh
    seen = []
    trainer.model.register_forward_pre_hook(
        lambda model, _, given: seen.extend(given["labels"].tolist() * model.training),
        with_kwargs=True,
    )
    trainer.train()
    return seen, trainer.evaluate()["eval_seen"]


@pytest.mark.parametrize("how", ["tp", "pp"])
def test_ranks_of_a_replica_get_the_same_batches(how):
    seen, evaluated = zip(*run_ranks(4, train_in_replicas, how), strict=True)
    assert seen[0] == seen[1] and seen[2] == seen[3] and evaluated[0] == VALIDATION
    assert sorted(seen[0] + seen[2]) == sorted(list(range(RECORDS)) * EPOCHS)


def test_checkpoint_without_a_position_is_refused():
    train({})
    file = Path("saves/checkpoint-3/riomaster.json")
    assert json.loads(file.read_text()).keys() == {"checkpoint"}
    file.unlink()
    with pytest.raises(riomaster.UsageError, match=r"has no riomaster\.json"):
        train({}, file.parent)
    weights, _ = train({}, file.parent, ignore_data_skip=True)
    assert weights.sum(1).tolist() == [130, 100, 0]


def test_data_collator_makes_the_batches():
    def collate(samples):
        return {"epoch": 0, "labels": torch.tensor([sample["labels"] for sample in samples])}

    arguments = new_arguments(eval_strategy="no", save_strategy="no")
    trainer = riomaster.transformers.Trainer(Net(), arguments, collate, load(num_workers=1))
    trainer.train()
    assert trainer.model.trained[0].tolist() == [EPOCHS] * RECORDS
    with pytest.raises(riomaster.InvalidArgument, match="not both"):
        trainer.evaluate(load(collate_fn=list))


def test_plain_trainer_points_to_ours():
    class Overriding(transformers.Trainer):
        def get_train_dataloader(self):
            return load()

    pointer = r"riomaster\.transformers\.Trainer"
    arguments = new_arguments(eval_strategy="no")
    with pytest.raises(TypeError, match=pointer):
        transformers.Trainer(Net(), arguments, train_dataset=load()).train()
    with pytest.raises(riomaster.UsageError, match=pointer):
        Overriding(Net(), arguments).train()

    class Ours(riomaster.transformers.Trainer):
        get_train_dataloader = Overriding.get_train_dataloader

    with pytest.raises(riomaster.InvalidArgument, match="as train_dataset"):
        Ours(Net(), arguments).train()


@starts_its_group
def train_as_a_rank(_, loading, options, resume, dies_after):
    class Die(transformers.TrainerCallback):
        def on_save(self, args, state, control, **_):
            if state.global_step == dies_after:
                die_together()

    trainer = new_trainer(loading, [Die()], gradient_accumulation_steps=2, **options)

    def check_described(model, _, given):
        if model.training:
            assert given["labels"].tolist() == [i.index for i in trainer.train_dataset.last_batch]

    trainer.model.register_forward_pre_hook(check_described, with_kwargs=True)
    trainer.train(resume)
    prediction = trainer.predict(load(files="val.rio", batch_size=2))
    assert prediction.predictions.tolist() == [2 * number for number in VALIDATION]
    return trainer.model.trained.detach(), trainer.state.log_history


@pytest.mark.parametrize(
    ("loading", "options", "dies_after"),
    [
        ({"shuffle": True, "num_workers": 2}, {}, 1),
        ({"transform": sample_with_gaps}, {}, 3),
        ({"shuffle": True, "transform": sample_with_gaps}, {"save_strategy": "epoch"}, 3),
    ],
)
def test_killed_on_2_ranks_and_resumed_on_3(loading, options, dies_after):
    run_until_killed(2, train_as_a_rank, loading, options, None, dies_after)
    save = shutil.move(f"saves/checkpoint-{dies_after}", "save")
    check(*run_ranks(3, train_as_a_rank, loading, options, save, None)[0], loading)


def test_mix_trains_until_max_steps_and_resumes_exactly():
    loading = {
        "files": {"0": "train.rio", "1": "val.rio"},
        "weights": {"0": 1, "1": 1},
        "transform": lambda record, info: {"epoch": int(info.source), "labels": int(record)},
    }
    options = {"max_steps": 5, "gradient_accumulation_steps": 2}
    unbroken, _ = train(loading, **options)
    assert unbroken.sum(1).tolist() == pytest.approx([50, 50, 0], abs=2)
    for save in ("saves/checkpoint-2", "saves/checkpoint-5"):
        assert torch.equal(train(loading, save, output_dir="later", **options)[0], unbroken)


def test_epochs_grow_with_their_files():
    class Grow(transformers.TrainerCallback):
        def on_epoch_end(self, *_, **__):
            generate("grown/1.rio", 70, 30)

    generate("grown/0.rio", 30)
    loading = {"files": "grown/*.rio", "grow": True}
    with pytest.raises(riomaster.InvalidArgument, match="give max_steps"):
        train(loading)
    weights, _ = train(loading, callbacks=[Grow()], max_steps=13)
    assert weights.tolist() == [[1] * 30 + [0] * 70, once_each(), [0] * RECORDS]


@starts_its_group
def train_on_a_dataset(rank, batch_size, resume=None, kind=None):
    dataset = [{"epoch": 0, "labels": number, "unused": "text"} for number in range(RECORDS)]
    arguments = new_arguments(
        per_device_train_batch_size=batch_size, eval_strategy="no", dataloader_num_workers=rank % 2
    )
    trainer = (kind or riomaster.transformers.Trainer)(Net(), arguments, train_dataset=dataset)
    trainer.train(resume)
    return trainer.model.trained[0].tolist()


def test_one_import_is_the_whole_change_for_a_plain_dataset():
    assert train_on_a_dataset(0, 30) == [EPOCHS] * RECORDS
    resumed = run_ranks(3, train_on_a_dataset, 13, "saves/checkpoint-2")
    assert resumed == [[EPOCHS] * RECORDS] * 3


def test_a_checkpoint_of_the_plain_trainer_goes_on_in_its_order():
    train_on_a_dataset(0, 30, kind=transformers.Trainer)
    assert train_on_a_dataset(0, 30, "saves/checkpoint-2") == [EPOCHS] * RECORDS
