"""One process. Most tests are named after what users of other loaders have reported."""

import contextlib
import itertools
import os
import pickle
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import riomaster
import torch
from harness import PATIENCE, damage_chunk, generate, wait_for
from riomaster.torch import DataLoader

ALL = list(range(1000))


@pytest.fixture
def master(serve):
    return serve("--shuffle")


@pytest.fixture
def load():
    with contextlib.ExitStack() as stack:

        def make(master, state=None, batch_size=32, **options):
            options = {"transform": int, "collate_fn": list} | options
            loader = stack.enter_context(DataLoader(master.url, batch_size, **options))
            if state:
                loader.load_state_dict(state)
            return loader

        yield make


def take(loader, batches=None):
    return [number for batch in itertools.islice(loader, batches) for number in batch]


def test_batches_are_tensors_in_file_order_without_shuffle(serve):
    with DataLoader(
        serve().url, batch_size=64, transform=int, num_workers=1, prefetch_factor=3
    ) as loader:
        batches = list(loader)
        assert (len(loader), len(batches), loader.epoch, loader.padding) == (16, 16, 1, 0)
    assert torch.cat(batches).tolist() == ALL


def test_shuffled_batch_draws_from_many_tasks_and_passes_differ(master, load):
    loader = load(master)
    first, second = take(loader), take(loader)
    assert sorted(first) == sorted(second) == ALL and first != second
    assert len({n // 100 for n in first[:32]}) > 5 < len({n // 100 for n in first[-32:]})
    assert (master.status()["pass"], master.ledger()["done"]) == (1, 1000)
    assert [row["records"] for row in master.call("ListResults")["results"]] == [1000, 1000]


def test_save_after_the_last_batch_neither_drops_nor_repeats_a_pass(master, load):
    loader = load(master)
    for _ in loader:
        inside = loader.state_dict()
    after = loader.state_dict()
    second = take(loader)
    resumed = load(master, inside)
    assert (resumed.epoch, take(resumed), resumed.epoch, take(resumed)) == (0, [], 1, second)
    resumed = load(master, after)
    assert (resumed.epoch, take(resumed)) == (1, second)


def test_passes_after_a_mid_pass_restore_are_whole(master, load):
    loader = load(master)
    take(loader, 10)
    resumed = load(master, loader.state_dict())
    assert len(take(resumed)) == 680
    assert sorted(take(resumed)) == ALL


@pytest.mark.parametrize("mix_tasks", [None, 3])
def test_any_number_of_resumes_gives_the_batches_of_an_unbroken_run(master, load, mix_tasks):
    unbroken = take(load(master, mix_tasks=mix_tasks))
    state, seen = None, []
    for batches in (3, 0, 1, 0, 20, 7, None):
        loader = load(master, state, mix_tasks=mix_tasks)
        assert state in (None, loader.state_dict())
        seen += take(loader, batches)
        state = loader.state_dict()
    assert seen == unbroken


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_prefetched_records_are_not_lost_on_a_brand_new_master(master, serve, load, context):
    loader = load(master, num_workers=2, multiprocessing_context=context)
    seen = take(loader, 5)
    assert sorted(seen + take(load(serve(), loader.state_dict(), batch_size=7))) == ALL


def test_restore_reaches_persistent_workers(master, load):
    loader = load(master, num_workers=2, persistent_workers=True)
    take(loader, 4)
    state = loader.state_dict()
    rest = take(loader)
    take(loader, 2)
    loader.load_state_dict(state)
    assert (loader.epoch, take(loader)) == (0, rest)


def test_loop_does_not_go_on_past_a_restore(master, load):
    loader = load(master)
    with pytest.raises(riomaster.UsageError, match="during this loop"):
        for _ in loader:
            loader.reset()
    assert sorted(take(loader)) == ALL


def test_long_pause_and_break_lose_nothing(serve, load):
    master = serve(
        "--shuffle", "--task_timeout_dur=20ms", "--task_timeout_max=0", "--trainer_timeout=1ms"
    )
    loader = load(master, num_workers=1)
    seen = take(loader, 3)
    wait_for(lambda: master.ledger()["done"] == 96)
    wait_for(lambda: master.call("Status")["trainers"] == 0)
    assert sorted(seen + take(loader)) == ALL
    assert master.ledger()["done"] == 1000


def test_damaged_chunk_is_listed_also_on_a_brand_new_master(master, serve, load):
    offset = damage_chunk("data/2.rio", 4)
    loader = load(master, max_skipped=10)
    seen = take(loader, 31)
    other = serve("--max_skipped=10")
    seen += take(load(other, loader.state_dict()))
    assert sorted(seen) == ALL[:540] + ALL[550:]
    (entry,) = other.call("ListSkipped")["skipped"]
    assert (entry["offset"], entry["records"], "checksum" in entry["reason"]) == (offset, 10, True)


def test_drop_last_lists_the_tail_and_is_no_loss(serve, load):
    master = serve("--shuffle", "--max_skipped=0", "--exit_when_done")
    loader = load(master, drop_last=True)
    seen = take(loader)
    skipped = master.call("ListSkipped")["skipped"]
    assert {entry["cause"] for entry in skipped} == {"dropped"}
    assert (len(loader), len(set(seen)), sum(entry["records"] for entry in skipped)) == (31, 992, 8)
    with pytest.raises(riomaster.JobStopped, match="--passes 1"):
        take(loader)
    loader.close()
    assert master.finish()[0] == 0


def test_filtered_records_are_consumed(master, load):
    loader = load(master, batch_size=4, transform=lambda r: None if int(r) % 50 else int(r))
    assert sorted(take(loader)) == ALL[::50]
    assert master.ledger()["done"] == 1000


def test_evaluation_runs_again_and_again_beside_training(serve, data, load):
    master = serve("--shuffle", "--eval_dataset", data, "--nnodes=1")
    train, evaluation = load(master), load(master, dataset="eval")
    seen = []
    for step, batch in enumerate(train):
        seen += batch
        if step % 12 == 0:
            assert take(evaluation, 2) == ALL[:64]
            evaluation.reset()
            assert take(evaluation) == ALL
    assert sorted(seen) == ALL


def test_survivor_of_the_last_run_is_shut_out(master, load):
    survivor = iter(load(master))
    next(survivor)
    successor = load(master)
    seen = take(successor, 1)
    with pytest.raises(riomaster.Superseded):
        list(survivor)
    assert sorted(seen + take(successor)) == ALL


@pytest.mark.parametrize("forgets", [False, True])
def test_running_loader_does_not_undo_an_operators_restore(master, spawn, forgets):
    code = """
import sys, time, riomaster
for batch in riomaster.torch.DataLoader(sys.argv[1], 1, transform=int):
    time.sleep(0.1)
"""
    loader = spawn([sys.executable, "-c", code, master.url], stderr=subprocess.PIPE)
    wait_for(lambda: master.ledger()["done"] > 0)
    loader.send_signal(signal.SIGSTOP)
    if forgets:
        master.restart()
    master.call("Restore")
    loader.send_signal(signal.SIGCONT)
    assert b"Superseded: a Restore has taken dataset train" in loader.stderr.read()
    assert master.ledger()["done"] == 0


def test_master_that_forgot_the_loader_is_told_again(master, load):
    loader = load(master, mix_tasks=1, batch_size=2)
    batches = iter(loader)
    seen = take(batches, 30)
    wait_for(lambda: master.ledger()["done"] == 60)
    master.restart()
    wait_for(lambda: master.ledger()["done"] == 60)
    assert sorted(seen + take(batches)) == ALL


def test_progress_of_independent_trainers_is_never_discarded(master, load):
    master.call("TaskFinished", lease=master.take()["lease"])
    with pytest.raises(riomaster.Refused, match="independent=True"):
        take(load(master))
    assert len(take(load(master, master.call("GetCheckpoint")))) == 900


def test_another_datasets_state_is_refused(master, start_master, load):
    other = start_master("--training_dataset", generate("other.rio", 5))
    with pytest.raises(riomaster.Refused, match="records: 5 then, 1000 now"):
        take(load(master, load(other).state_dict()))


@pytest.mark.parametrize("workers", [0, 2])
def test_independent_loader_shares_the_queue(master, load, workers):
    loader = load(master, independent=True, num_workers=workers)
    seen = take(loader, 5)
    assert master.ledger()["done"] == 128  # The last batch was not finished with.
    assert sorted(seen[:128] + take(loader)) == ALL
    assert (loader.epoch, sorted(take(loader))) == (1, ALL)


def test_independent_loader_saves_and_loads_without_harm(master, load):
    loader = load(master, independent=True)
    state = loader.state_dict()
    seen = take(loader, 5)
    loader.load_state_dict(state)
    assert sorted(seen[:128] + take(loader)) == ALL
    with pytest.raises(riomaster.UsageError, match="the master's"):
        loader.load_state_dict(load(master, read_only=True).state_dict())


def test_ctrl_c_leaves_no_process_and_no_shared_memory(master, spawn):
    code = """
import sys, riomaster
for epoch in iter(int, 1):
    for batch in riomaster.torch.DataLoader(sys.argv[1], 4, transform=int, num_workers=2):
        print(flush=True)
        input()
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = spawn([sys.executable, "-c", code, master.url], **pipes)
    process.stdout.readline()
    family = [
        process.pid,
        *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split(),
    ]
    os.killpg(process.pid, signal.SIGINT)
    assert process.stderr.read().endswith(b"KeyboardInterrupt\n")
    process.wait()
    assert len(family) == 3 and not any(Path(f"/proc/{pid}").exists() for pid in family)
    assert not any(list(Path("/dev/shm").glob(f"torch_{pid}_*")) for pid in family)
    assert master.call("Status")["trainers"] == 0


def exhausted(_):
    return next(iter([]))


@pytest.mark.parametrize("culprit", ["transform", "collate_fn"])
def test_stop_iteration_in_the_users_code_is_an_error(master, load, culprit):
    loader = load(master, **{culprit: exhausted})
    with pytest.raises(RuntimeError, match="StopIteration"):
        take(loader)
    assert loader.epoch == 0


def augment(record, info):
    return int(record), info.index, random.random(), numpy.random.rand(), torch.rand(1).item()


def test_reproducible_run_resumes_with_the_same_augmentations_on_any_workers(data):
    def make(workers):
        options = {
            "transform": augment,
            "with_info": True,
            "collate_fn": list,
            "reproducible": True,
        }
        return DataLoader(files=data, batch_size=100, shuffle=True, num_workers=workers, **options)

    def generators():
        return (
            random.getstate(),
            numpy.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )

    before = generators()
    unbroken = take(make(0))
    seen = take(first := make(2), 4)
    (second := make(1)).load_state_dict(first.state_dict())
    assert seen + take(second) == unbroken and generators() == before
    assert all(number % 250 == index for number, index, *_ in unbroken)
    assert len({value for _, _, *values in unbroken + take(second) for value in values[:2]}) == 4000


def test_last_batch_names_the_records_that_the_transform_has_kept(master, load):
    loader = load(master, num_workers=1, transform=lambda r: None if int(r) % 3 else int(r))
    for batch in loader:
        assert [250 * int(Path(i.path).stem) + i.index for i in loader.last_batch] == batch


def test_loop_after_a_persistent_worker_was_killed_goes_on(master, load):
    loader = load(master, num_workers=2, persistent_workers=True)
    seen = take(loader, 3)
    with pytest.raises(RuntimeError, match="worker"):
        (worker, _) = loader._loader._workers._loader._iterator._workers
        worker.kill()
        seen += (number for batch in loader for number in batch)
    assert sorted(seen + take(loader)) == ALL


@pytest.mark.parametrize("workers", [1, 2])
def test_worker_that_is_killed_as_it_looks_for_the_end_does_not_hang_the_loop(data, spawn, workers):
    code = """
import os, signal, sys, riomaster
def die_in_is_set(frame, event, _):
    names = (frame.f_code.co_name, frame.f_back and frame.f_back.f_code.co_name)
    if event == "c_return" and "is_set" in names:
        os.kill(os.getpid(), signal.SIGKILL)
def arm(record):
    if record == b"500":
        sys.setprofile(die_in_is_set)
    return record
list(riomaster.torch.DataLoader(files=sys.argv[1], transform=arm, num_workers=int(sys.argv[2])))
"""
    process = spawn([sys.executable, "-c", code, data, str(workers)], stderr=subprocess.PIPE)
    assert b"DataLoader worker (pid" in process.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize(
    ("signalled", "said"), [("worker", b"DataLoader worker (pid"), ("loop", b"KeyboardInterrupt")]
)
def test_signal_as_a_job_is_queued_does_not_hang_the_loop(data, spawn, signalled, said):
    code = """
import multiprocessing, os, signal, sys, riomaster
def strike_with_the_lock_held(frame, event, _):
    if (event, frame.f_code.co_name, frame.f_back.f_code.co_name) == ("call", "__exit__", "put"):
        if sys.argv[2] == "loop":
            raise KeyboardInterrupt
        os.kill(worker := multiprocessing.active_children()[0].pid, signal.SIGKILL)
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
for step, _ in enumerate(riomaster.torch.DataLoader(files=sys.argv[1], num_workers=2)):
    if step == 5:
        sys.setprofile(strike_with_the_lock_held)
"""
    process = spawn([sys.executable, "-c", code, data, signalled], stderr=subprocess.PIPE)
    assert said in process.communicate(timeout=PATIENCE)[1]


def test_unused_loader_keeps_its_position_in_another_process(data):
    options = {"files": data, "batch_size": 32, "shuffle": True, "transform": int}
    first, loader = DataLoader(**options, collate_fn=list), DataLoader(**options, collate_fn=list)
    seen = take(first, 5)
    loader.load_state_dict(first.state_dict())
    assert sorted(seen + take(pickle.loads(pickle.dumps(loader)))) == ALL
    with pytest.raises(riomaster.UsageError, match="has been iterated"):
        pickle.dumps(first)


def test_mix_that_lets_nothing_through_says_so(data, capfd):
    calls = itertools.count()
    loader = DataLoader(
        files={"a": data}, weights={"a": 1}, transform=lambda _: 7 if next(calls) > 1500 else None
    )
    assert next(iter(loader)).tolist() == [7]
    assert capfd.readouterr().err.count("no record has come through for 1000 steps") == 1


def test_other_files_are_not_blamed_on_a_flag(small_data):
    Path("a.jsonl").write_text("{}\n{}\n")
    loader = riomaster.Loader(files="train.rio")
    with pytest.raises(riomaster.Error, match="records: 2 then, 100 now") as error:
        loader.load_state_dict(riomaster.Loader(files="a.jsonl").state_dict())
        list(loader)
    assert "--chunk_bytes" not in str(error.value)
