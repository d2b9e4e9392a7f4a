"""The exceptions of riomaster."""


class Error(Exception):
    """The base of them all. `code` is the protocol's code, if the master gave one."""

    code = ""


class InvalidArgument(Error, ValueError):
    """An argument, a field or a checkpoint is not valid."""


class UsageError(Error, RuntimeError):
    """The object is closed, was made before a fork, or does not take this call now."""


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class ReadTimeout(FileError, TimeoutError, RuntimeError):
    """A read has taken longer than `timeout`. It is a RuntimeError, as torch's timeout is."""


class DataError(Error, ValueError):
    """A file is damaged, or is no record file."""


class Unavailable(Error, ConnectionError):
    """No master could be reached for `retry_for` seconds, or its certificate is not trusted."""


class JobStopped(Error):
    """The master has stopped the job."""


class MapFailed(Error):
    """riomaster.map has not finished. What is done is kept, and the same call goes on."""


class Refused(Error):
    """The master has refused a request."""


class StaleLease(Refused):
    """The lease has ended, expired or been voided."""


class Superseded(Refused):
    """A newer run owns the dataset. This process must stop."""


class MemberLost(Refused):
    """The collective has lost a member. Go back to the last saved model and its checkpoint."""


_BY_CODE: dict[str, type[Error]] = {
    "bad_checkpoint": InvalidArgument,
    "bad_request": InvalidArgument,
    "member_lost": MemberLost,
    "not_leader": Unavailable,
    "stale_lease": StaleLease,
    "superseded": Superseded,
    "unavailable": Unavailable,
    "untrusted": Unavailable,
}
_BY_STATUS: dict[str, type[Error]] = {
    "ABORTED": JobStopped,
    "ALREADY_EXISTS": FileError,  # An object has been replaced.
    "DATA_LOSS": DataError,
    "DEADLINE_EXCEEDED": ReadTimeout,
    "FAILED_PRECONDITION": UsageError,
    "INVALID_ARGUMENT": InvalidArgument,
    "NOT_FOUND": FileError,
    "PERMISSION_DENIED": FileError,
    "UNAVAILABLE": FileError,
}


def _from_status(status: str, code: str, message: str) -> Error:
    error = (_BY_CODE.get(code, Refused) if code else _BY_STATUS.get(status, Error))(message)
    error.code = code
    return error
