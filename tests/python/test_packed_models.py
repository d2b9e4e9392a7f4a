"""A packed batch gives real models the loss and the gradients of its documents alone."""

import copy
import random

import pytest
import riomaster
import torch
from frameworks import need, preload
from ranks import run_ranks, starts_its_group
from riomaster.torch import DataLoader

transformers = need("transformers")
lightning = need("lightning")
preload("riomaster.transformers")
pytestmark = pytest.mark.filterwarnings("ignore")
DRAW = random.Random(0)
DOCUMENTS = [[DRAW.randrange(1, 50) for _ in range(DRAW.randint(2, 20))] for _ in range(14)]
SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def new_model(kind="llama"):
    torch.manual_seed(0)
    more = {"gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}, "opt": {"ffn_dim": 16}}
    own = more.get(kind, {"intermediate_size": 16, "num_key_value_heads": 2})
    config = transformers.AutoConfig.for_model(kind, **SMALL, **own)
    return transformers.AutoModelForCausalLM.from_config(config)


def alone(model):
    """The mean loss of all tokens, and the weights after a step of size 1."""
    model = copy.deepcopy(model)
    ids = [torch.tensor([document]) for document in DOCUMENTS]
    total = sum(model(input_ids=one, labels=one).loss * (one.numel() - 1) for one in ids)
    (loss := total / sum(one.numel() - 1 for one in ids)).backward()
    return loss.item(), torch.cat([(one - one.grad).flatten() for one in model.parameters()])


def weights_of(model):
    return torch.cat([one.detach().flatten() for one in model.parameters()])


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gpt2"])
def test_in_a_plain_loop(kind):
    loss, weights = alone(model := new_model(kind))
    [batch] = DataLoader(DOCUMENTS, 8, pack=32)
    (packed := model(**batch).loss).backward()
    torch.optim.SGD(model.parameters(), 1).step()
    assert packed.item() == pytest.approx(loss, rel=1e-5)
    assert torch.allclose(weights_of(model), weights, atol=1e-5)


@starts_its_group
def under_trainer(rank, kind="llama", accumulated=3):
    arguments = transformers.TrainingArguments(
        "saves",
        use_cpu=True,
        max_steps=1,
        gradient_accumulation_steps=accumulated,
        optim="sgd",
        learning_rate=1,
        max_grad_norm=0,
        save_strategy="no",
        disable_tqdm=True,
    )
    train, evaluation = (DataLoader(DOCUMENTS, size, pack=32) for size in (2, 1))
    trainer = riomaster.transformers.Trainer(new_model(kind), arguments, None, train, evaluation)
    loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    return loss, weights_of(trainer.model)


def test_under_trainer_on_one_rank_and_on_several():
    loss, weights = alone(new_model())
    for its_loss, its_weights in [under_trainer(0), *run_ranks(4, under_trainer, "llama", 1)]:
        assert its_loss == pytest.approx(loss, rel=1e-5)
        assert torch.allclose(its_weights, weights, atol=1e-5)


def test_trainer_refuses_a_model_that_ignores_the_borders():
    with pytest.raises(riomaster.UsageError, match="OPTForCausalLM lets the documents"):
        under_trainer(0, "opt")


class Wrapped(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = new_model()

    def training_step(self, batch):
        return self.model(**batch).loss

    def validation_step(self, batch):
        self.log("loss", self.model(**batch).loss)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)


def test_under_lightning():
    loss, weights = alone((module := Wrapped()).model)
    trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
    [logged] = trainer.validate(module, DataLoader(DOCUMENTS, 1, pack=32))
    loader = DataLoader(DOCUMENTS, 8, True, pack=32)
    next(iter(loader))
    trainer.fit(module, loader)
    assert logged["loss"] == pytest.approx(loss, rel=1e-5)
    assert torch.allclose(weights_of(module.model), weights, atol=1e-5)
