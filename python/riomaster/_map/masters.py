"""The master of a job: the user's, this call's own, or one that a launcher's processes share.

Those find theirs through the output folder. The `_work/master-N` with the highest N names it, and
if that one is dead, whoever first makes the next starts another. Two at once only cost time.
"""

from __future__ import annotations

import contextlib
import errno
import http.client
import ipaddress
import json
import os
import re
import secrets
import select
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .. import _native
from .._client.client import Client
from .._log import warn
from ..errors import DataError, InvalidArgument, Refused, Unavailable
from .processes import end_with_parent
from .settings import Settings
from .storage import Storage

_ENTRY = "_work/master-"
_PATIENCE = 5.0  # Seconds for which a master that map has started may be out of reach.
# The supervisors see to calls that hang.
_FLAGS = ["--passes=1", "--task_timeout_dur=8760h", "--trainer_timeout=10s"]
_GO_FLAGS = (
    "PORT",
    "TRAINING_DATASET",
    "CHUNK_PER_TASK",
    "TASK_TIME",
    "TASK_TIMO",
    "FAULT_TOLERANCE",
)


class Master(NamedTuple):
    url: str
    token: str
    rpc: Client


def _shared_address() -> tuple[str, str] | None:
    """Under a launcher: the address to listen on, and the one that others use."""
    number = {
        name: int(value) for name, value in os.environ.items() if re.fullmatch("[0-9]{1,9}", value)
    }
    if (
        "TORCHELASTIC_RUN_ID" not in os.environ
        and max(number.get("WORLD_SIZE", 1), number.get("SLURM_NTASKS", 1)) < 2
    ):
        return None
    peer = os.environ.get("MASTER_ADDR") or os.environ.get("SLURM_LAUNCH_NODE_IPADDR") or ""
    own = socket.gethostname()
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((peer or own, 1))  # This only looks up the route.
        if not ipaddress.ip_address(address := probe.getsockname()[0]).is_loopback:
            return "0.0.0.0", address
    # Debian gives a machine's own name a loopback address.
    only_here = (
        peer == "localhost" or peer.startswith("127.") or number.get("SLURM_JOB_NUM_NODES") == 1
    )
    return ("127.0.0.1", "127.0.0.1") if only_here else ("0.0.0.0", own)


def _answer(url: str, path: str) -> int | None:
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=2)) as server:
        try:
            server.request("GET", path)
            return server.getresponse().status
        except (OSError, http.client.HTTPException):
            return None


class Masters:
    def __init__(
        self, settings: Settings, url: str | None, data: list[str], storage: Storage, scratch: Path
    ) -> None:
        """`data` has the flags that name the files."""
        self._settings, self._url, self._data = settings, url, data
        self._storage, self._scratch = storage, scratch
        self._ending = contextlib.ExitStack()
        self.is_own = False

    def close(self) -> None:
        self.is_own = False
        self._ending.close()

    def connect(self) -> Master:
        self.close()
        if self._url:
            master = Master(
                self._url, "", self._ending.enter_context(self._settings.client(self._url, ""))
            )
            master.rpc.join()  # So that --exit_when_done waits for the last round.
            return master
        if (address := _shared_address()) and (shared := self._elect(*address)):
            return shared
        return self._reach(self._start("--port=0"), "")

    def _reach(self, url: str, token: str) -> Master:
        return Master(url, token, self._settings.client(url, token, _PATIENCE))

    def _latest(self) -> int:
        numbers = [
            name[len(_ENTRY) :] for name in self._storage.list("_work/") if name.startswith(_ENTRY)
        ]
        return max(map(int, numbers), default=0)

    def _elect(self, host: str, address: str) -> Master | None:
        """None if the others have other files."""
        options = self._settings.options
        given = (
            _native.read_token_file(os.fsencode(path))
            if (path := options.get("token_file") or os.environ.get("RIOMASTER_TOKEN_FILE"))
            else ""
        )
        given = options.get("token", "").strip() or given
        data = _native.checksum(json.dumps(self._data).encode())
        while True:
            name = f"{_ENTRY}{(latest := self._latest())}"
            if entry := json.loads(self._storage.read(name) or "null"):
                if entry["data"] != data:
                    return None
                if master := self._follow(name, entry["url"], entry["token"] or given):
                    return master
            if self._latest() > latest:
                continue
            with socket.create_server((host, 0)) as probe:
                port = probe.getsockname()[1]
            name, token = f"{_ENTRY}{latest + 1}", given or secrets.token_hex(32)
            url = f"http://{address}:{port}"
            own = {
                "url": url,
                "token": "" if given else token,
                "data": data,
                "id": secrets.token_hex(8),
            }
            self._storage.write(name, text := json.dumps(own).encode(), mode=0o600)
            if self._storage.read(name) == text:
                self._ending.callback(self._storage.delete, name)
                (token_file := self._scratch / "token").write_text(token)
                self._start(f"--host={host}", f"--port={port}", f"--token_file={token_file}")
                if not given:
                    warn(f"map: the status page's token is in {self._storage.root}/{name}")
                return self._reach(url, token)

    def _follow(self, name: str, url: str, token: str) -> Master | None:
        heard = time.monotonic()
        while (status := _answer(url, "/readyz")) != 200:
            heard = time.monotonic() if status == 503 else heard
            if time.monotonic() > heard + _PATIENCE or not self._storage.read(name):
                return None
            time.sleep(0.2)
        with contextlib.suppress(Refused, Unavailable):
            (master := self._reach(url, token)).rpc.status()
            return master
        return None

    def _start(self, *flags: str) -> str:
        program = Path(_native.__file__).parent / "bin/riomaster"
        job_id = self._settings.options.get("job_id") or os.environ.get("RIOMASTER_JOB_ID", "")
        more = [f"--index_cache={os.fsdecode(_native.cache_folder())}", f"--job_id={job_id}"]
        log = self._scratch / "master.log"
        with open(log, "wb") as errors:
            try:
                process = subprocess.Popen(
                    [program, "serve", *_FLAGS, *self._data, *more, *flags],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env={
                        k: v
                        for k, v in os.environ.items()
                        if not k.startswith(("RIOMASTER_", *_GO_FLAGS))
                    },
                    start_new_session=True,
                    preexec_fn=end_with_parent,
                )
            except OSError as error:
                if error.errno != errno.E2BIG:
                    raise
                raise InvalidArgument(
                    "files is too long a list: give globs, or an index file"
                ) from None
        self._ending.enter_context(process)
        self._ending.callback(process.kill)
        assert process.stdout
        if not select.select([process.stdout], [], [], 3)[0]:
            warn("map: indexing the input")
        line, text = process.stdout.readline().decode(), log.read_text(errors="replace")
        for warning in re.findall(r"^\S+ \S+ warning: (.*)", text, re.MULTILINE):
            warn(warning)
        if not line and (
            causes := re.findall(r"^riomaster: (?!with skip_bad)(.*)", text, re.MULTILINE)
        ):
            raise DataError("\n".join(causes))
        if not line:
            raise Unavailable(f"the master has ended with status {process.wait()}: {text}")
        self.is_own = True
        return str(line.split()[-1])
