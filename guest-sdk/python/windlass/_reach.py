"""Finds, without running them, the modules that a plugin could import during a call."""

import dis
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import FileFinder, FrozenImporter, ModuleSpec, SourceFileLoader
from types import CodeType

# A library imports these for its command line or its own tests, or to do what the sandbox cannot.
# They are large, so only an import in the project's own code brings them along.
_TOOLS = {
    *("_pyrepl", "argparse", "asyncio", "doctest", "multiprocessing", "optparse", "pdb", "pydoc", "subprocess"),
    *("test", "tkinter", "unittest", "webbrowser"),
    *("_pytest", "componentize_py", "mypy", "pip", "pkg_resources", "pytest", "setuptools"),
}
# The same, or a fallback that is never taken, where one module imports another that every plugin would then carry.
_UNUSED = {
    "_frozen_importlib_external": ("importlib.metadata", "importlib.readers"),
    "importlib._bootstrap_external": ("importlib.metadata", "importlib.readers"),
    "_py_warnings": ("tracemalloc",),
    "base64": ("getopt",),
    "decimal": ("_pydecimal",),
    "logging": ("pickle",),
    "random": ("statistics",),
    "site": ("rlcompleter",),
    "windlass._libraries": ("ast", "pathlib"),
    "windlass._snapshot": ("tzdata", "zoneinfo"),
    "zipimport": ("importlib.readers",),
}
NOT_FOR_CALLS = {"__main__", "__pycache__", "conftest", "test", "tests"}
# Imports that are made by C code or by a computed name.
_HIDDEN = {
    "_pylong": ["decimal"],
    "decimal": ["numbers"],
    "importlib.resources": ["importlib.readers"],
    "sqlite3": ["sqlite3.dump"],
    "xml.dom": ["xml.dom.minidom"],
    "xml.sax": ["xml.sax.expatreader"],
    "zoneinfo": ["tzdata"],
}
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]


@dataclass(frozen=True)
class Module:
    name: str
    file: str | None
    """None for a namespace package, and for a module that is frozen into the interpreter."""
    folders: list[str] | None
    """Where a package's submodules are."""
    code: CodeType | None

    @property
    def is_standard(self) -> bool:
        return self.name.partition(".")[0] in sys.stdlib_module_names

    def is_in(self, root: str) -> bool:
        """Whether it was found through this entry of `sys.path`."""
        place = self.file or next(iter(self.folders or ()), "")
        return place.startswith(os.path.join(root, self.name.partition(".")[0]))


def reachable(names: Iterable[str], project: str, *, only_project: bool = False) -> Iterator[Module]:
    """These modules, and every one that they could import."""
    pending, seen, finder = sorted(names), set(), _Finder()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if (module := finder.load(name)) is None or (only_project and not module.is_in(project)):
            continue
        yield module
        wanted = [other for other in imports(module) if not other.startswith(_UNUSED.get(name, ()))]
        if not module.is_in(project):
            own = name.partition(".")[0]
            wanted = [other for other in wanted if (top := other.partition(".")[0]) == own or top not in _TOOLS]
        pending += [name.rpartition(".")[0], *wanted, *_HIDDEN.get(name, ()), *_submodules(module)]


def imports(module: Module) -> list[str]:
    """What it may yet import. `from a import b` gives `a.b` too, which need not be a module."""
    if module.code is None:
        return []
    package = module.name if module.folders is not None else module.name.rpartition(".")[0]
    # What a loaded module's top level has not imported by now, such as under `TYPE_CHECKING`, it never will.
    bodies = list(_bodies(module.code))[module.name in sys.modules :]
    return [name for body in bodies for name in (*_statements(body, package), *_literals(body))]


def _bodies(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


def _statements(code: CodeType, package: str) -> Iterator[str]:
    # Disassembling is slow, and few functions import anything.
    if _IMPORT_NAME not in code.co_code[::2]:
        return
    steps = [(step.opcode, step.argval) for step in dis.get_instructions(code) if step.opcode != dis.EXTENDED_ARG]
    for (_, level), (_, members), (opcode, name) in zip(steps, steps[1:], steps[2:], strict=False):
        if opcode == _IMPORT_NAME:
            base = package.rsplit(".", level - 1)[0] if level else ""
            absolute = ".".join(filter(None, (base, name)))
            yield absolute
            yield from (f"{absolute}.{member}" for member in members or ())


def _literals(code: CodeType) -> Iterator[str]:
    """For `import_module("name")`."""
    if "import_module" in code.co_names or "__import__" in code.co_names:
        yield from (constant for constant in code.co_consts if isinstance(constant, str))


def _submodules(module: Module) -> Iterator[str]:
    """Packages often load their parts by a computed name, as `encodings` does for codecs."""
    if module.file is None or (module.is_standard and module.name != "encodings"):
        return
    for folder in module.folders or ():
        for entry in sorted(os.listdir(folder)):
            name = entry.removesuffix(".py")
            if name != "__init__" and name not in NOT_FOR_CALLS and not name.startswith("test_"):
                yield f"{module.name}.{name}"


class _Finder:
    """Unlike `importlib.util.find_spec`, it does not import a module's parents."""

    def __init__(self) -> None:
        self._folders: dict[str, FileFinder] = {}

    def load(self, name: str) -> Module | None:
        if not all(name.split(".")) or "/" in name or name in sys.builtin_module_names:
            return None
        if FrozenImporter.find_spec(name):
            return Module(name, None, None, FrozenImporter.get_code(name))
        if (spec := self._find(name)) is None:
            return None
        if not isinstance(spec.loader, SourceFileLoader):
            return Module(name, None, spec.submodule_search_locations, None)
        try:
            with warnings.catch_warnings(action="ignore"):
                return Module(name, spec.origin, spec.submodule_search_locations, spec.loader.get_code(name))
        except (SyntaxError, ValueError):
            # Packages ship files for other versions of Python, and templates.
            return None

    def _find(self, name: str) -> ModuleSpec | None:
        folders = sys.path
        if parent := name.rpartition(".")[0]:
            package = self._find(parent)
            folders = (package.submodule_search_locations if package else None) or []
        portions: list[str] = []
        for folder in folders:
            if folder not in self._folders:
                self._folders[folder] = FileFinder(folder, (SourceFileLoader, [".py"]))
            if spec := self._folders[folder].find_spec(name):
                if spec.loader:
                    return spec
                portions += spec.submodule_search_locations or ()
        if not portions:
            return None
        namespace = ModuleSpec(name, None)
        namespace.submodule_search_locations = portions
        return namespace
