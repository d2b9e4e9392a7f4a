"""Packed rows and batches by length, on real text: the source code of Python and of torch."""

from __future__ import annotations

import bisect
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from peer_environment import PEERS, has_peers
from rig import Figures, Goal, Outcome, compare

FILES, TEXT_BYTES, WORKERS, ROW, BATCH = 4, 24_000_000, 2, 2048, 8
BILLION = int(os.environ.get("RIOMASTER_BENCH_DOCUMENTS", 10**9))


def write_corpus() -> None:
    """A document is a function, a class or a file's head."""
    import tokenizers

    library = Path(os.__file__).parent
    paths = sorted(library.glob("*.py")) + sorted(library.glob("site-packages/torch/**/*.py"))
    texts: list[str] = []
    size = 0
    for path in paths:
        if (size := size + path.stat().st_size) < TEXT_BYTES:
            texts += filter(None, path.read_text().split("\n\n\n"))
    Path("text").mkdir()
    for number in range(FILES):
        lines = (json.dumps({"text": text}) + "\n" for text in texts[number::FILES])
        Path(f"text/{number}.jsonl").write_text("".join(lines))
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(texts[::8], vocab_size=16_000, show_progress=False)
    trained.save("tokenizer.json")


@cache
def tokenizer() -> Any:
    import tokenizers

    return tokenizers.Tokenizer.from_file("tokenizer.json")


def tokenize(line: bytes) -> list[int]:
    tokens: list[int] = tokenizer().encode(json.loads(line)["text"]).ids
    return tokens


def lengths_in(path: Path) -> list[int]:
    with open(path, "rb") as lines:
        return [len(tokenize(line)) for line in lines]


def all_lengths() -> list[int]:
    with multiprocessing.Pool(WORKERS) as pool:
        return [*chain.from_iterable(pool.map(lengths_in, sorted(Path("text").iterdir())))]


def best_fit(lengths: list[int], size: int) -> float:
    """The share that is filled if the whole dataset is packed at once."""
    rooms: list[int] = []
    for rest in sorted((length % size for length in lengths if length % size), reverse=True):
        at = bisect.bisect_left(rooms, rest)
        bisect.insort(rooms, (rooms.pop(at) if at < len(rooms) else size) - rest)
    return sum(lengths) / size / (len(rooms) + sum(length // size for length in lengths))


def packed(size: int = ROW) -> Any:
    from riomaster.torch import DataLoader

    options: dict[str, Any] = {"transform": tokenize, "pack": size, "num_workers": WORKERS}
    return DataLoader(files="text", batch_size=BATCH, shuffle=True, **options)


def of_datasets(streaming: bool) -> Any:
    import datasets

    datasets.disable_progress_bars()
    shutil.rmtree("hf", ignore_errors=True)
    return datasets.load_dataset(
        "json", data_files="text/*", split="train", streaming=streaming, cache_dir="hf"
    )


def tokenize_batch(rows: dict[str, list[str]]) -> dict[str, list[list[int]]]:
    return {"input_ids": [one.ids for one in tokenizer().encode_batch(rows["text"])]}


def concatenate(rows: dict[str, list[list[int]]]) -> dict[str, list[list[int]]]:
    """As in transformers' run_clm.py."""
    tokens = list(chain(*rows["input_ids"]))
    rows_of_tokens = [tokens[at : at + ROW] for at in range(0, len(tokens) - ROW + 1, ROW)]
    return {"input_ids": rows_of_tokens, "labels": rows_of_tokens.copy()}


def streamed() -> Iterable[Any]:
    import torch.utils.data

    tokens = of_datasets(streaming=True).map(tokenize_batch, batched=True, remove_columns="text")
    # By default one buffer would draw from all the shards, and leave the second worker idle.
    rows = tokens.map(concatenate, batched=True).shuffle(
        buffer_size=1000, max_buffer_input_shards=FILES // WORKERS
    )

    def collate(batch: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        return {name: torch.tensor([row[name] for row in batch]) for name in batch[0]}

    return torch.utils.data.DataLoader(rows, BATCH, num_workers=WORKERS, collate_fn=collate)


def from_nothing() -> None:
    shutil.rmtree("riomaster", ignore_errors=True)
    next(iter(packed()))


def timed(work: Callable[[], object]) -> Figures:
    begun = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - begun}


def measure() -> dict[str, Figures]:
    """In the peers' Python."""
    import riomaster

    write_corpus()
    lengths, figures = all_lengths(), {}
    for size in (2048, 8192):
        len(loader := packed(size))
        figures[f"rows of {size}"] = {
            "filled": loader.stats()["filled"],
            "best_fit": best_fit(lengths, size),
        }
    by_length = riomaster.Loader(lengths, length=int, batch_length=32768, too_long="drop")
    used, room = map(sum, zip(*((sum(one), len(one) * max(one)) for one in by_length), strict=True))
    figures["by length"] = {"padding": 1 - used / room, "filled": by_length.stats()["filled"]}
    work: dict[str, Callable[[], object]] = {
        "datasets.map": lambda: of_datasets(streaming=False).map(
            tokenize_batch, batched=True, num_proc=WORKERS
        ),
        "first batch": from_nothing,
        "epoch": lambda: sum(1 for _ in packed()),
        "tokenizer alone": all_lengths,
        "streaming": lambda: sum(1 for _ in streamed()),
    }
    figures |= compare({name: partial(timed, one) for name, one in work.items()}, 3)
    figures["epoch"]["tokens_per_second"] = sum(lengths) / figures["epoch"]["seconds"]
    return figures


class Billion:
    """Its lengths repeat, so that they can be written without a call for each."""

    LENGTHS = tuple(20 + number * 7919 % 3001 for number in range(2**16))

    def __len__(self) -> int:
        return BILLION

    def __getitem__(self, index: int) -> list[int]:
        return [1] * self.LENGTHS[index % len(self.LENGTHS)]


def billion() -> Any:
    import riomaster

    return riomaster.Loader(Billion(), BATCH, pack=8192, shuffle=True, rank=3, ranks=64)


def keep_a_billion() -> dict[str, Any]:
    from array import array

    from riomaster._loading.views.search import Search

    def write(_: object, measures: Any) -> None:
        period = array("I", (2 + 2 * length for length in Billion.LENGTHS))
        for begin in range(0, BILLION, len(period)):
            measures.write(begin, period[: BILLION - begin])

    Search._take_over = write  # type: ignore[method-assign,assignment]
    loader = billion()
    loader.skip(len(loader) // 2)
    state: dict[str, Any] = loader.state_dict()
    return state


def resume_a_billion() -> Figures:
    loader = billion()
    loader.load_state_dict(json.load(sys.stdin))
    figures = timed(lambda: list(islice(loader, 20)))
    return figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def run() -> Outcome:
    if not has_peers("packing"):
        return {}, []
    offline = {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
    environment = os.environ | offline | {"XDG_CACHE_HOME": os.getcwd()}

    def in_a_process(function: str, given: object = None) -> Any:
        command = [str(PEERS / "bin/python"), __file__, function]
        return json.loads(
            subprocess.check_output(command, env=environment, input=json.dumps(given).encode())
        )

    figures = in_a_process("measure")
    resume = figures["a billion"] = in_a_process("resume_a_billion", in_a_process("keep_a_billion"))
    shutil.rmtree("riomaster")

    def speed(ours: str, peer: str, least: float) -> Goal:
        return Goal(
            f"{ours}: times {peer}", figures[peer]["seconds"] / figures[ours]["seconds"], least
        )

    rows = {name: row for name, row in figures.items() if name.startswith("rows")}
    return figures, [
        *(
            Goal(f"{name}: filled", row["filled"], max(0.98, row["best_fit"] - 0.01))
            for name, row in rows.items()
        ),
        Goal("Padding by length", figures["by length"]["padding"], at_most=0.1),
        speed("epoch", "tokenizer alone", 0.9),
        speed("epoch", "streaming", 2),
        speed("first batch", "datasets.map", 1),
        Goal("A billion: seconds to resume", resume["seconds"], at_most=10),
        Goal("A billion: MiB", resume["peak_mb"], at_most=512),
    ]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
