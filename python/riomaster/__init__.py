"""Training data for trainers that come and go. `riomaster.torch` has the PyTorch loader."""

import importlib
from types import ModuleType

from . import _native
from ._client.client import Client
from ._client.streams import Records
from ._client.tasks import Task
from ._decoders import (
    MxnetImage,
    SequenceExample,
    decode_example,
    decode_mxnet_image,
    decode_sequence_example,
)
from ._files import Reader, Writer
from ._info import Info
from ._loading.loader import Loader
from ._map.api import map as map  # Not in __all__, where it would hide the builtin.
from ._map.folder import MapResult
from .errors import (
    DataError,
    Error,
    FileError,
    InvalidArgument,
    JobStopped,
    MapFailed,
    MemberLost,
    ReadTimeout,
    Refused,
    StaleLease,
    Superseded,
    Unavailable,
    UsageError,
)

__version__ = _native.version
__all__ = [
    "Client",
    "DataError",
    "Error",
    "FileError",
    "Info",
    "InvalidArgument",
    "JobStopped",
    "Loader",
    "MapFailed",
    "MapResult",
    "MemberLost",
    "MxnetImage",
    "ReadTimeout",
    "Reader",
    "Records",
    "Refused",
    "SequenceExample",
    "StaleLease",
    "Superseded",
    "Task",
    "Unavailable",
    "UsageError",
    "Writer",
    "decode_example",
    "decode_mxnet_image",
    "decode_sequence_example",
]


def __getattr__(name: str) -> ModuleType:
    # So that `import riomaster` is enough, and does not import torch.
    if name in ("torch", "transformers"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
