"""Runs train.py, and writes down the batches of train.rio that its loader yields.

usage: watch_program.py BATCHES_UNTIL_THE_KILL START_METHOD ARGUMENT...
"""

import functools
import json
import multiprocessing
import os
import runpy
import signal
import sys
import time
from pathlib import Path

from riomaster._loading.position import PositionedLoader

dies_after, start_method = int(sys.argv.pop(1)), sys.argv.pop(1)
log = Path(f"batches-{os.environ['RANK']}")
log.write_text("")
batches, count = PositionedLoader._batches, 0


def die_together():
    log.with_suffix(".dying").touch()
    while len(list(Path().glob("*.dying"))) < int(os.environ["WORLD_SIZE"]):
        time.sleep(0.01)
    os.killpg(0, signal.SIGKILL)


def watched(loader, loop):
    global count
    for batch in batches(loader, loop):
        infos = loader.last_batch
        if infos and infos[0].path.endswith("train.rio"):
            if dies_after and count == dies_after:
                die_together()
            count += 1
            real = infos[: len(infos) - getattr(loader, "padding", 0)]
            with log.open("a") as file:
                print(json.dumps([[info.epoch, info.index] for info in real]), file=file)
        yield batch


PositionedLoader._batches = watched
multiprocessing.set_start_method(start_method)
if "import jax" in Path("train.py").read_text():
    from jaxlib import _jax

    # JAX has no setting that keeps gloo on loopback.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, interface="lo"
    )
    sys.modules["torch"] = None  # Any import of it fails.
runpy.run_path("train.py", run_name="__main__")
