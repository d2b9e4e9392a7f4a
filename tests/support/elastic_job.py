"""A job on train.jsonl for torchrun, which resumes from its last whole save.

usage: elastic_job.py plain|lightning|transformers|accelerate

The model has a weight for each epoch and record, which each gradient raises by one. The file `plan`
says on how many ranks to train, and whether to finish. If not, a run saves after four steps, and
after six waits to be killed.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from riomaster.torch import DataLoader

EPOCHS, RECORDS = 2, 203
SAVES = max((int(done.stem) for done in Path().glob("*.done")), default=0)
LAST = f"save{SAVES}" if SAVES else None
RANKS = int(os.environ["WORLD_SIZE"])
PLAN = json.loads(Path("plan").read_text())


def sample(record, info):
    return {"epoch": info.epoch, "labels": json.loads(record)["id"]}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.trained = torch.nn.Parameter(torch.zeros(EPOCHS, RECORDS))

    def forward(self, epoch, labels, **_):
        return {"loss": -self.trained[epoch, labels].sum()}


def wait():
    """For torchrun or the test to end this process."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.alarm(300)
    signal.pause()


def after_step(steps, save):
    """`save` takes a name."""
    if PLAN["finish"] or steps not in (4, 6):
        return
    if steps == 4:
        save(f"save{SAVES + 1}")
    dist.barrier()
    if steps == 6:  # The two steps since the save are lost.
        if dist.get_rank() == 0:
            Path(f"{SAVES + 1}.done").touch()
        Path(f"waits-{os.getppid()}-{os.getpid()}").touch()
        wait()


def plain(net, loader):
    dist.init_process_group("gloo")
    dist.barrier()
    # Or after a restart on the same store, gloo may call a dead rank's address and hang.
    dist.distributed_c10d._get_default_store().delete_key(f"cpu//0/{dist.get_rank()}")
    if LAST:
        saved = torch.load(LAST)
        net.load_state_dict(saved["model"]), loader.load_state_dict(saved["data"])

    def save(name):
        if dist.get_rank() == 0:
            torch.save({"model": net.state_dict(), "data": loader.state_dict()}, name)

    model, optimizer = torch.nn.parallel.DistributedDataParallel(net), sgd(net)
    for steps, batch in enumerate(batches(loader), 1):
        (model(**batch)["loss"] * RANKS * (1 - loader.padding)).backward()
        optimizer.step(), optimizer.zero_grad()
        after_step(steps, save)


def sgd(net):
    return torch.optim.SGD(net.parameters(), 1)


def batches(loader):
    for _ in range(loader.epoch, EPOCHS):
        yield from loader


def with_accelerate(net, loader):
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    model, optimizer, loader = accelerator.prepare(net, sgd(net), loader)
    if LAST:
        accelerator.load_state(LAST)
    for steps, batch in enumerate(batches(loader), 1):
        accelerator.backward(model(**batch)["loss"] * RANKS * (1 - loader.padding))
        optimizer.step(), optimizer.zero_grad()
        after_step(steps, accelerator.save_state)


def with_lightning(net, loader):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.steps = net, 0

        def training_step(self, batch):
            return self.net(**batch)["loss"] * RANKS

        def on_train_batch_end(self, *_):
            self.steps += 1
            after_step(self.steps, self.trainer.save_checkpoint)

        def configure_optimizers(self):
            return sgd(self)

    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    options |= {"accelerator": "cpu", "strategy": "ddp", "max_epochs": EPOCHS}
    trainer = lightning.Trainer(devices=devices, num_nodes=RANKS // devices, **options)
    trainer.fit(Module(), loader, ckpt_path=LAST)


def with_transformers(net, loader):
    import transformers
    from riomaster.transformers import Trainer

    def save(name):
        trainer._save_checkpoint(trainer.model, None)
        dist.barrier()
        if dist.get_rank() == 0:
            Path(name).unlink(missing_ok=True)
            Path(name).symlink_to(f"saves/checkpoint-{trainer.state.global_step}")

    class Steps(transformers.TrainerCallback):
        steps = 0

        def on_step_end(self, *_, **__):
            self.steps += 1
            after_step(self.steps, save)

    options = {"optim": "sgd", "learning_rate": 1, "lr_scheduler_type": "constant"}
    options |= {"max_grad_norm": 0, "use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}
    arguments = transformers.TrainingArguments("saves", num_train_epochs=EPOCHS, **options)
    trainer = Trainer(net, arguments, train_dataset=loader, callbacks=[Steps()])
    trainer.train(LAST)


if __name__ == "__main__":
    if PLAN["ranks"] != RANKS:
        wait()
    net = Net()
    loader = DataLoader(
        files="train.jsonl", batch_size=8, shuffle=True, transform=sample, with_info=True
    )
    globals().get(f"with_{sys.argv[1]}", plain)(net, loader)
    if int(os.environ["RANK"]) == 0:
        Path("trained.json").write_text(json.dumps(net.trained.tolist()))
    dist.barrier()
    dist.destroy_process_group()
