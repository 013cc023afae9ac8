"""Under `windlass dev`, the project's latest sources are packed into an earlier build, and replace its modules."""

import importlib
import os
import sys
import traceback
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from . import _files, _packed, _snapshot
from ._response import Stalled


def latest(built: ModuleType, packed: _packed.Files) -> ModuleType:
    """The main module as it was built, or as it has been edited since."""
    if packed.read(f"{_packed.DRAFT}{built.__name__}.py") is None:
        return built
    project = os.path.dirname(built.__file__ or "")
    paths = [path for path in packed.paths() if path.startswith(_packed.DRAFT)]
    files = {os.path.join(project, path.removeprefix(_packed.DRAFT)): packed.read(path) or b"" for path in paths}
    _snapshot.forget(project)
    sys.meta_path.insert(0, _Finder(project, files))
    # As in a build, only top-level code can open the project's files, and it cannot read packed ones.
    with _files.lent(files), _packed.suspended():
        try:
            return importlib.import_module(built.__name__)
        except Exception as error:
            # A build would have printed the traceback.
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
            place = "".join(f"{os.path.relpath(frame.filename, project)}:{frame.lineno}: " for frame in own[-1:])
            raise Stalled("ImportFailed", f"{place}{type(error).__name__}: {error}") from None


class _Loader(SourceFileLoader):
    files: dict[str, bytes]

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.files[self.path], self.path, "exec", dont_inherit=True)

    def get_data(self, path: str) -> bytes:
        return _files.read(path)


class _Finder:
    def __init__(self, project: str, files: dict[str, bytes]) -> None:
        self._project, self._files = project, files

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname.partition(".")[0] in sys.stdlib_module_names:
            return None
        place = os.path.join(self._project, *fullname.split("."))
        for file, folders in ((f"{place}/__init__.py", [place]), (f"{place}.py", None)):
            if file in self._files:
                loader = _Loader(fullname, file)
                loader.files = self._files
                spec = ModuleSpec(fullname, loader, origin=file)
                spec.submodule_search_locations, spec.has_location = folders, True
                return spec
        if not any(file.startswith(f"{place}/") and file.endswith(".py") for file in self._files):
            return None
        namespace = ModuleSpec(fullname, None)
        namespace.submodule_search_locations = [place]
        return namespace
