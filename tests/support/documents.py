"""Documents whose tokens say where they are from, for the tests of views."""

import json
import random
from collections import Counter
from pathlib import Path

SPAN = 10_000  # Document n has the tokens from n * SPAN + 1 on.


def sizes(count, longest=40, seed=0):
    draw = random.Random(seed)
    return [
        draw.randint(0, longest) if number % 9 else draw.randint(1, 4 * longest)
        for number in range(count)
    ]


def write_documents(path, lengths, first=0):
    rows = ({"id": number, "size": size} for number, size in enumerate(lengths, first))
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def tokenize(record):
    row = json.loads(record) if isinstance(record, bytes) else record
    return list(range(row["id"] * SPAN + 1, row["id"] * SPAN + 1 + row["size"]))


def all_tokens(lengths, first=0):
    rows = ({"id": number, "size": size} for number, size in enumerate(lengths, first))
    return Counter(token for row in rows for token in tokenize(row))


def tokens_in(batches):
    return Counter(
        token for batch in batches for token in batch["input_ids"].flatten().tolist() if token
    )


class Counted:
    """Counts the calls of a function in this process."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, record):
        self.calls += 1
        return self.function(record)
