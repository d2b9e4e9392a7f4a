"""Holders hand back what they have not begun, when other trainers have no work."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import riomaster
from harness import damage_chunk, wait_for

ALL = list(range(1000))


@pytest.fixture
def master(serve):
    return serve("--chunk_per_task=100", "--task_timeout_max=0")


def test_idle_trainer_gets_a_tail_while_the_holder_is_at_one_record(master):
    damage_chunk("data/1.rio", 24)
    with riomaster.Client(master.url) as client:
        records = client.records()
        seen = [int(next(records))]
        other = master.take(wait_ms=60000)
        assert (other["position"], other["records"], other["attempt"]) == (500, 500, 1)
        master.call("TaskFinished", lease=other["lease"])
        assert seen + list(map(int, records)) == ALL[:490]
    assert (master.ledger()["done"], master.ledger()["skipped"]) == (990, 10)


def test_task_shrinks_only_until_its_size_is_read(master):
    with riomaster.Client(master.url) as client, next(client.tasks()) as task:
        records = iter(task)
        next(records)
        master.call("TaskFinished", lease=master.take(wait_ms=60000)["lease"])
        assert task.records == 500
        with ThreadPoolExecutor() as pool:
            pool.submit(master.call, "GetTask", wait_ms=60000)
            wait_for(lambda: client.join().get("wanted"))
            assert len(list(records)) == 499
            task.finish()
            master.call("Restore")


@pytest.mark.parametrize("kind", ["tasks", "records", "commits"])
def test_outputs_are_complete_and_unique(serve, kind):
    master = serve("--chunk_per_task=34", "--shuffle", "--task_timeout_max=0")
    ready = threading.Barrier(8)

    def slowly(records):
        return [time.sleep(0.004) or int(record) for record in records]

    def work(_):
        outputs = []
        with riomaster.Client(master.url, auto_commit=kind != "commits") as client:
            ready.wait()
            if kind != "tasks":
                return [(client.trainer, slowly(client.records(0, flush=list)))]
            for task in client.tasks(0):
                with task:
                    outputs.append(((task.id, task.position), slowly(task)))
                    assert task.records == len(outputs[-1][1])
        return outputs

    with ThreadPoolExecutor(8) as pool:
        outputs = [output for share in pool.map(work, range(8)) for output in share]
    assert len(dict(outputs)) == len(outputs)
    assert sorted(number for _, numbers in outputs for number in numbers) == ALL
    assert sum(bool(numbers) for _, numbers in outputs) > 3
