"""where, pack and batch_length: what the batches hold, and that each token comes once."""

import gzip
import json
import random
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy
import pytest
import riomaster
from documents import SPAN, Counted, all_tokens, sizes, tokenize, tokens_in, write_documents
from frameworks import need
from harness import ROOT, damage_chunk, generate, wait_for
from ranks import run_ranks
from riomaster import Loader
from riomaster.torch import DataLoader

SIZES = sizes(1500)
PACKED = {"files": "docs/*", "transform": tokenize, "pack": 64}


@pytest.fixture(autouse=True)
def documents():
    for first in range(0, len(SIZES), 500):
        write_documents(f"docs/{first:04}.jsonl", SIZES[first : first + 500], first)


def over_resizes(seed, **options):
    """An epoch's batches, with a new size after every few steps."""
    draw, state, batches = random.Random(seed), None, []
    while True:
        size, steps = draw.randint(1, 5), draw.randint(1, 40)
        own = options if "length" in options else {"batch_size": draw.randint(1, 9)} | options
        loaders = [Loader(**own, rank=rank, ranks=size) for rank in range(size)]
        for loader in loaders * bool(state):
            loader.load_state_dict(state)
        taken = list(islice(zip(*loaders, strict=True), steps))
        batches += [batch for step in taken for batch in step]
        state = draw.choice(loaders).state_dict()
        assert len(state["checkpoint"]) < 400
        if len(taken) < steps:
            return batches


def as_dataset():
    return {"files": None, "dataset": [{"id": i, "size": size} for i, size in enumerate(SIZES)]}


def as_one_long_stream():
    lines = b"".join(path.read_bytes() for path in sorted(Path("docs").iterdir()))
    Path("all.jsonl.gz").write_bytes(gzip.compress(lines.replace(b"}", b" " * 4000 + b"}")))
    return {"files": "all.jsonl.gz"}


def as_parquet():
    rows = [{"id": i, "input_ids": tokenize({"id": i, "size": n})} for i, n in enumerate(SIZES)]
    table = need("pyarrow").Table.from_pylist(rows)
    need("pyarrow.parquet").write_table(table, "all.parquet", row_group_size=100)
    return {"files": "all.parquet", "transform": None}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("source", [dict, as_dataset, as_one_long_stream, as_parquet])
def test_every_token_comes_once_over_resizes(source, shuffle):
    batches = over_resizes(shuffle, **PACKED | source(), shuffle=shuffle)
    assert tokens_in(batches) == all_tokens(SIZES)


def test_rows_hold_whole_documents_with_their_positions_and_labels():
    loader = DataLoader(**PACKED, batch_size=4, shuffle=True, num_workers=2)
    steps, pieces = len(loader), Counter()
    for batch in loader:
        assert batch.pop("use_cache") is False
        assert {name: part.shape for name, part in batch.items()} == dict.fromkeys(
            ["input_ids", "position_ids", "labels"], (4, 64)
        )
        ids, positions, labels = (part.flatten().numpy() for part in batch.values())
        starts = numpy.flatnonzero(positions == 0)
        assert (labels == numpy.where((positions == 0) | (ids == 0), -100, ids)).all()
        found = [piece for piece in numpy.split(ids, starts[1:]) if piece.any()]
        assert all((numpy.diff(piece) == 1).all() and piece[0] % SPAN % 64 == 1 for piece in found)
        places = [int(Path(info.path).stem) + info.index for info in loader.last_batch]
        assert places == [piece[0] // SPAN for piece in found]
        pieces.update(places)
        steps -= 1
    assert steps == 0 and pieces == {i: -(-size // 64) for i, size in enumerate(SIZES) if size}
    stats = loader.stats()
    assert stats["filled"] == sum(SIZES) / 64 / len(loader.dataset) > 0.98
    assert stats["too_long"] == sum(size > 64 for size in SIZES)


def test_a_long_document_is_tokenised_once_for_all_its_pieces():
    loader = Loader([{"id": 0, "size": 9000}], 2, transform=(counted := Counted(tokenize)), pack=10)
    before = (len(loader), counted.calls)[1]
    assert tokens_in(loader) == all_tokens([9000]) and counted.calls == before + 1


def chat(record):
    tokens = tokenize(record)
    return {
        "input_ids": tokens,
        "labels": [token if token % 2 else -100 for token in tokens],
        "attention_mask": [1] * len(tokens),
        "weights": [0.5] * len(tokens),
        "text": "left behind",
    }


def test_samples_with_labels_are_only_cut_on_request():
    options = PACKED | {"transform": chat, "batch_size": 8}
    with pytest.raises(riomaster.DataError, match=r"record \d+ of .*tokens long.*too_long="):
        len(Loader(**options))
    for too_long, kept in [
        ("drop", [size * (size <= 64) for size in SIZES]),
        ("truncate", [min(size, 64) for size in SIZES]),
        ("split", SIZES),
    ]:
        batches = list(Loader(**options, too_long=too_long))
        assert tokens_in(batches) == all_tokens(kept)
        ids, positions, labels, weights = batches[0].values()
        assert (labels == numpy.where((ids % 2 == 1) & (positions > 0), ids, -100)).all()
        assert (weights == (ids > 0) / 2).all()


def packed_on_a_rank(rank):
    loader = DataLoader([[5], [1, 2, 3], [4, 5, 6]], 2, pack=4)
    return [(batch["labels"].tolist(), loader.padding) for batch in loader]


def test_a_rank_without_a_row_gets_padding_that_has_labels():
    empty = [-100] * 4
    assert run_ranks(3, packed_on_a_rank) == [
        [([[-100, 2, 3, -100], empty], 0)],
        [([[-100, 5, 6, -100], empty], 0)],
        [([[-100, 2, 3, -100], empty], 1)],
    ]
    [batch] = Loader([[1, 2]], 2, pack=4, rank=1, ranks=2)
    assert batch["labels"].tolist() == [empty, empty]


def test_the_weights_of_a_mix_are_shares_of_tokens():
    short = [{"id": number, "size": 3} for number in range(2000, 2600)]
    loader = Loader(
        {"short": short, "long": "docs/*"},
        10,
        weights={"short": 0.7, "long": 0.3},
        transform={"short": chat, "long": tokenize},
        where={"short": lambda row: row["id"] % 2},
        pack=64,
        shuffle=True,
    )
    tokens = tokens_in(islice(loader, 100))
    shorts = Counter({token: n for token, n in tokens.items() if token > 2000 * SPAN})
    assert shorts.total() / tokens.total() == pytest.approx(0.7, abs=0.02)
    assert len(shorts) == 900 and max(shorts.values()) - min(shorts.values()) <= 3
    assert loader.progress()["short"]["tokens"] == pytest.approx(shorts.total(), rel=0.01)


def test_each_source_has_its_own_columns():
    arrow, parquet = need("pyarrow"), need("pyarrow.parquet")
    parquet.write_table(arrow.table({"x": [1], "y": [2]}), "a.parquet")
    files, weights = dict.fromkeys("ab", "a.parquet"), dict.fromkeys("ab", 1)
    loader = Loader(files=files, weights=weights, columns={"a": ["y"]}, batch_size=2)
    assert sorted(next(iter(loader)), key=len) == [{"y": 2}, {"x": 1, "y": 2}]


def is_held_out(record):
    return 600 <= int(record) < 650


def held_out(rank):
    loader = DataLoader(files="data/*.rio", batch_size=8, where=is_held_out, transform=int)
    return len(loader), [batch[: len(batch) - loader.padding].tolist() for batch in loader]


def test_where_gives_full_batches_also_if_all_that_it_keeps_is_in_one_file(data):
    steps, batches = zip(*run_ranks(3, held_out), strict=True)
    assert steps == (3, 3, 3) and [[*map(len, own)] for own in batches] == [[8, 8, 1]] * 2 + [
        [8, 8, 0]
    ]
    assert sorted(n for own in batches for batch in own for n in batch) == list(range(600, 650))


@pytest.mark.parametrize("indexed", [False, True])
def test_where_resumes_exactly_and_shuffles(indexed):
    generate("a.rio", 150_000, 0, 1000)
    source = {"dataset": range(150_000)} if indexed else {"files": "a.rio"}
    options = source | {"where": lambda record: int(record) % 100 == 0, "transform": int}
    batches = over_resizes(1, **options, shuffle=True)
    assert sorted(n for batch in batches for n in batch) == list(range(0, 150_000, 100))
    first = next(iter(Loader(**options, batch_size=100, shuffle=True)))
    assert len({number // 15_000 for number in first}) == 10


def seconds(record):
    return json.loads(record)["size"] / 10


def test_batches_by_length_keep_to_their_room():
    options = {"files": "docs/*", "length": seconds, "batch_length": 30.0, "shuffle": True}
    batches = [batch for batch in over_resizes(2, **options) if batch]
    assert sorted(json.loads(one)["id"] for batch in batches for one in batch) == list(range(1500))
    rooms = [len(batch) * max(map(seconds, batch)) for batch in batches]
    assert max(rooms) <= 30 and sum(SIZES) / 10 / sum(rooms) > 0.9
    assert len(batches) == len(DataLoader(**options)) < 1.3 * sum(SIZES) / 300
    with pytest.raises(riomaster.DataError, match=r"of length 1\d.*batch_length is 10.*'drop'"):
        len(Loader(**options | {"batch_length": 10}))
    kept = Loader(**options | {"batch_length": 10}, too_long="drop")
    assert sum(map(len, kept)) == sum(size <= 100 for size in SIZES)


def test_a_state_of_another_view_is_refused():
    state = Loader(**PACKED).state_dict()
    others = [{"pack": 65}, {"transform": lambda record: [1, *tokenize(record)]}, {"pack": None}]
    for other in others:
        loader = Loader(**PACKED | other)
        loader.load_state_dict(state)
        with pytest.raises(riomaster.InvalidArgument, match=r"saved with (another|where)"):
            list(loader)


def test_damage_stops_it_unless_that_is_allowed(data):
    options = {"files": data, "where": lambda record: int(record) % 2, "batch_size": 10}
    damage_chunk(data.replace("*", "0"), 3)
    with pytest.raises(riomaster.DataError, match=r"0\.rio.*max_skipped"):
        len(Loader(**options))
    assert sum(map(len, Loader(**options, max_skipped=10))) == 495
    loader = Loader(**options, max_skipped=20)
    assert len(loader) == 50
    damage_chunk(data.replace("*", "2"), 3)
    assert [(len(batch), loader.skipped) for batch in loader][-1] == (5, 5)


def test_the_master_counts_rows(start_master):
    master = start_master("--training_dataset=docs/*", "--shuffle", "--state_dir=state")
    loader = Loader(master.url, 4, transform=tokenize, pack=64)
    batches = iter(loader)
    seen = tokens_in(islice(batches, 5))
    wait_for(lambda: master.ledger()["done"] == 20)
    assert -(-master.ledger()["total"] // 4) == len(loader)
    master.restart()
    resumed = Loader(**PACKED)
    resumed.load_state_dict(master.call("GetCheckpoint"))
    assert seen + tokens_in(resumed) == seen + tokens_in(batches) == all_tokens(SIZES)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pack": 0}, "pack must be a whole number"),
        ({"pack": 8, "length": len, "batch_length": 8}, "pack or batch_length"),
        ({"length": len}, "both length and batch_length"),
        ({"length": len, "batch_length": 8, "batch_size": 2}, "in place of batch_size"),
        ({"too_long": "split"}, "too_long needs pack"),
        ({"pack": 8, "too_long": "cut"}, "too_long must be"),
        ({"where": "id > 5"}, "where must be a function"),
        ({"where": {"a": bool}}, "a dict only in a mix"),
        ({"measures": "m"}, "needs where, pack or length"),
        ({"pack": 8, "collate_fn": list}, "takes no collate_fn"),
        ({"where": lambda record: False}, "none of the 1500 records"),
        ({"where": lambda record: random.random() < 0.5}, "draw no random numbers"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(riomaster.Error, match=words):
        len(DataLoader(files="docs/*", **options))


@pytest.mark.parametrize(
    ("transform", "kind", "words"),
    [
        (None, TypeError, "needs tokens, not bytes"),
        (json.loads, TypeError, "needs input_ids, and the sample has id, size"),
        (lambda record: [0.5], TypeError, "whole numbers"),
        (lambda record: {"input_ids": [1], "labels": [1, 2]}, ValueError, "labels has 2 values"),
        (lambda record: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bad_document_is_named(transform, kind, words):
    with pytest.raises(kind, match=words) as raised:
        len(DataLoader(**PACKED | {"transform": transform}, num_workers=1))
    assert "raised this on record 0 of" in raised.value.__notes__[0]


def test_the_golden_state_and_measures_resume():
    golden = ROOT / "tests/golden/views-v1"
    Path("kept.zip").write_bytes((golden / "measures.zip").read_bytes())
    counted = Counted(tokenize)
    loader = Loader(**PACKED | {"transform": counted}, batch_size=3, measures="kept.zip")
    loader.load_state_dict(saved := json.loads((golden / "state.json").read_text()))
    assert len(loader) and counted.calls < 100
    assert [batch["input_ids"][:, 0].tolist() for batch in loader] == saved["first_tokens"]


def test_a_chat_templates_mask_gives_the_labels_and_a_step_without_any_is_left_out():
    chat = {"input_ids": list(range(40)), "assistant_masks": [0] * 35 + [1] * 5}
    [batch] = DataLoader([chat], pack=16, too_long="split")
    assert batch["labels"][batch["labels"] != -100].tolist() == [35, 36, 37, 38, 39]
