"""Read-only files in memory. The sandbox has no file system, and packages open their data by path."""

import builtins
import io
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

_contents: dict[str, bytes] = {}
_folders: dict[str, set[str]] = {}


def add(path: str, content: bytes, level: int = zlib.Z_DEFAULT_COMPRESSION) -> None:
    _contents[path] = zlib.compress(content, level)
    while (folder := os.path.dirname(path)) != path:
        _folders.setdefault(folder, set()).add(os.path.basename(path))
        path = folder


@contextmanager
def lent(files: dict[str, bytes]) -> Iterator[None]:
    folders = {folder: set(names) for folder, names in _folders.items()}
    for path, content in files.items():
        add(path, content, zlib.Z_NO_COMPRESSION)
    try:
        yield
    finally:
        for path in files:
            del _contents[path]
        _folders.clear()
        _folders.update(folders)


def read(path: str) -> bytes:
    if (compressed := _contents.get(os.path.normpath(path))) is None:
        raise FileNotFoundError(path)
    return zlib.decompress(compressed)


def install() -> None:
    """Call it before anything is imported that keeps a reference to `open`, as `zoneinfo` does."""
    for module, name, stand_in in (
        (builtins, "open", _open),
        (io, "open", _open),
        (os, "stat", _stat),
        (os, "lstat", _stat),
        (os, "listdir", _listdir),
        (os, "scandir", _scandir),
    ):
        setattr(module, name, _Overlay(getattr(module, name), stand_in))


class _Overlay:
    """Tries the real function first. Like a built-in, and unlike a `def`, it does not become a method in a class."""

    def __init__(self, real: Callable[..., Any], stand_in: Callable[..., Any]) -> None:
        self._real, self._stand_in = real, stand_in
        self.__name__ = real.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._real(*arguments, **options)
        except OSError as error:
            if not arguments or not isinstance(arguments[0], str | os.PathLike):
                raise
            path = os.path.normpath(arguments[0])
            if (found := self._stand_in(path, *arguments[1:], **options)) is None:
                raise error from None
            return found


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **_: object,
) -> IO[Any] | None:
    if path not in _contents or not set(mode) <= set("rbt"):
        return None
    content = io.BytesIO(read(path))
    content.name = path
    return content if "b" in mode else io.TextIOWrapper(content, encoding or "utf-8", errors, newline)


def _stat(path: str, **_: object) -> os.stat_result | None:
    if path in _contents:
        return os.stat_result((stat.S_IFREG | 0o444, 0, 0, 1, 0, 0, len(read(path)), 0, 0, 0))
    return os.stat_result((stat.S_IFDIR | 0o555, 0, 0, 1, 0, 0, 0, 0, 0, 0)) if path in _folders else None


def _listdir(path: str) -> list[str] | None:
    return sorted(_folders[path]) if path in _folders else None


@dataclass(frozen=True)
class _Entry:
    name: str
    path: str

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in _folders

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in _contents

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result | None:
        return _stat(self.path)


class _Listing:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> "_Listing":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    __enter__ = __iter__

    def __exit__(self, *_: object) -> None:
        pass

    close = __exit__


def _scandir(path: str) -> _Listing | None:
    names = _listdir(path)
    return None if names is None else _Listing(_Entry(name, os.path.join(path, name)) for name in names)
