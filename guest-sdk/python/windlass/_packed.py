"""Where the current call's packed files come from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

DRAFT = ".draft/"
"""Where `windlass dev` packs the project's sources."""


class Files(Protocol):
    """The host's packed files, or a test's."""

    def paths(self) -> list[str]: ...
    def read(self, path: str) -> bytes | None: ...


_in_use: list[Files] = []


@contextmanager
def using(files: Files) -> Iterator[None]:
    _in_use.append(files)
    try:
        yield
    finally:
        _in_use.pop()


@contextmanager
def suspended() -> Iterator[None]:
    files = _in_use.pop()
    try:
        yield
    finally:
        _in_use.append(files)


def current() -> Files:
    if not _in_use:
        raise RuntimeError("top-level code cannot read packed files; do it in a handler or in `def plugin(config)`")
    return _in_use[-1]
