"""Says which extra of the package brings a module that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


def advice(user: str, package: str, extra: str) -> str:
    return (
        f"{user} needs {package}: pip install 'riomaster[{extra}]' if pip installed riomaster, "
        f"or else pip install {package}"
    )


@contextmanager
def from_extra(extra: str, user: str, *packages: str) -> Iterator[None]:
    """Around imports. An error from within a package that is installed stays as it is."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in packages:
            raise
        raise ModuleNotFoundError(advice(user, error.name, extra), name=error.name) from None
