"""Parquet in a bucket, where pyarrow reads through riomaster's requests."""

import random

import pytest
import riomaster
from frameworks import need
from proxy import Request
from riomaster import Loader

pa = need("pyarrow")
pq = need("pyarrow.parquet")


@pytest.fixture(params=[400, 10_000], ids=["small row groups", "one large row group"])
def rows(request, bucket):
    rng = random.Random(0)
    rows = [{"n": n, "picture": rng.randbytes(2000), "text": str(n)} for n in range(10_000)]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=request.param)
    bucket.upload("a.parquet")
    return rows


def rows_of(loader):
    return [row for batch in loader for row in batch]


def test_a_pass_fetches_only_its_columns_in_few_requests(bucket, rows):
    assert len(Loader(files=f"{bucket.url}/*.parquet")) == len(rows)
    # Three of them look for a table's log.
    assert len(bucket.proxy.requests) <= 13 and bucket.bytes_sent() < 400_000

    index = bucket.index("a.parquet")
    loader = Loader(files=index, batch_size=100)
    assert rows_of(loader) == rows
    assert len(bucket.proxy.requests) < 100 and bucket.bytes_sent() < 1.2 * 2000 * len(rows)

    bucket.proxy.requests.clear()
    loader = Loader(files=index, batch_size=100, columns=["n"])
    assert rows_of(loader) == [{"n": row["n"]} for row in rows]
    assert bucket.bytes_sent() < 500_000


def test_faults_of_the_network_cost_no_row(bucket, rows, start_master):
    url, rng = f"{bucket.url}/a.parquet", random.Random(0)
    hit = bucket.proxy.meddle(Request.reset, 1000, lambda _: rng.random() < 0.3)
    assert list(riomaster.Reader(url)) == rows and hit
    with riomaster.Client(start_master("--training_dataset", url).url) as client:
        assert list(client.records()) == rows

    loader = Loader(files=bucket.index("a.parquet"), batch_size=100, retry_for=0.2)
    len(loader)
    bucket.proxy.meddle(
        lambda request: request.reply(503), 1000, lambda r: r.headers["range"] < "bytes=2"
    )
    with pytest.raises(riomaster.FileError, match="HTTP 503"):
        rows_of(loader)
    assert loader.skipped == 0


@pytest.mark.parametrize("size", [30_000, 200_000])
def test_a_small_file_takes_one_request(bucket, size):
    pq.write_table(pa.table({"picture": [random.Random(0).randbytes(size)]}), "a.parquet")
    bucket.upload("a.parquet")
    loader = Loader(files=bucket.index("a.parquet"))
    assert len(rows_of(loader)) == 1
    assert sum(request.target.endswith(".parquet") for request in bucket.proxy.requests) == 1
