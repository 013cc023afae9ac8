"""Loads the plugin at build time, and keeps in memory what its calls may still import or open.

The component is a snapshot of the interpreter's memory; the files that it was loaded from are not in it.
"""

import hashlib
import importlib
import marshal
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from . import _files, _reach
from ._pbkdf2 import pbkdf2_hmac

_NOT_DATA = (".py", ".pyc", ".pyi", ".pyx", ".pxd", ".typed", ".so", ".pyd", ".dylib", ".c", ".h", ".cpp", ".exe")

_bytecode: dict[str, bytes] = {}
_places: dict[str, tuple[str | None, list[str] | None]] = {}


def load(name: str) -> ModuleType:
    """Imports the project's main module."""
    # Cached bytecode would litter the project, and could hide an edit made within the same second.
    sys.dont_write_bytecode = True
    _files.install()
    if not hasattr(hashlib, "pbkdf2_hmac"):
        hashlib.pbkdf2_hmac = pbkdf2_hmac  # type: ignore[assignment]
    # datetime imports this on first use, which would be in every call.
    importlib.import_module("_strptime")

    main = importlib.import_module(name)
    folder = os.path.dirname(main.__file__ or "")
    project = os.path.dirname(folder) if hasattr(main, "__path__") else folder
    _preload(name, project)
    found = {}
    # `int` imports _pylong for very large numbers.
    for module in _reach.reachable([*sys.modules, "_pylong"], project):
        _keep(module, project)
        found[module.name] = module.folders
    if "zoneinfo" in found and (zones := found.get("tzdata.zoneinfo")):
        _shorten_way_to_zones(zones[0])
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
    return main


def forget(project: str) -> None:
    """Drops the project's own modules."""
    for name in [name for name, module in sys.modules.items() if _is_from(module, project)]:
        del sys.modules[name]
    for name in [name for name, (file, _) in _places.items() if file and file.startswith(os.path.join(project, ""))]:
        del _places[name]


def _preload(name: str, project: str) -> None:
    """Imports the libraries that the project's functions import, or each call would pay for that again."""
    roots = [name, *(loaded for loaded, module in list(sys.modules.items()) if _is_from(module, project))]
    own = list(_reach.reachable(roots, project, only_project=True))
    own_packages = {module.name.partition(".")[0] for module in own}
    for wanted in [wanted for module in own for wanted in _reach.imports(module)]:
        if wanted.partition(".")[0] not in own_packages:
            # If it matters, the import fails again in the call, where the plugin may be ready for that.
            with suppress(Exception, SystemExit):
                importlib.import_module(wanted)


def _is_from(module: object, project: str) -> bool:
    # A module's own `__getattr__` may import more.
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.startswith(os.path.join(project, ""))


def _keep(module: _reach.Module, project: str) -> None:
    if module.name not in sys.modules and (module.file or module.folders):
        _places[module.name] = module.file, module.folders
        if module.code:
            _bytecode[module.name] = zlib.compress(marshal.dumps(module.code))
    # The project's folder may hold what was never meant to ship; its files go in `packed/`.
    if module.file and module.folders and not module.is_standard and not module.is_in(project):
        for path in _data_files(module.folders[0]):
            with open(path, "rb") as file:
                _files.add(path, file.read())
        loaded = vars(sys.modules[module.name]).get("__loader__") if module.name in sys.modules else None
        if type(loaded) is SourceFileLoader:
            loaded.__class__ = _Loader


def _shorten_way_to_zones(folder: str) -> None:
    """Else zoneinfo would load importlib.resources in every call.

    They must not appear as /usr/share/zoneinfo: dateutil 2 takes tzdata's compact files for UTC.
    """
    zoneinfo = importlib.import_module("zoneinfo")
    zoneinfo.reset_tzpath([*zoneinfo.TZPATH, folder])


def _data_files(folder: str) -> Iterator[str]:
    """Leaves out subpackages, which have their own turn."""
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            if not name.endswith(_NOT_DATA):
                yield path
        elif name not in _reach.NOT_FOR_CALLS and not os.path.exists(os.path.join(path, "__init__.py")):
            yield from _data_files(path)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        code: CodeType = marshal.loads(zlib.decompress(_bytecode[fullname]))
        return code

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return _files.read(path)


class _Finder:
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in _places:
            return None
        file, folders = _places[fullname]
        spec = ModuleSpec(fullname, _Loader(fullname, file) if file else None, origin=file)
        spec.submodule_search_locations, spec.has_location = folders, file is not None
        return spec
