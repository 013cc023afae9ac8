"""Fails on an import cycle between Rust modules, or an import against the layers.

Usage: check.py SOURCE-FOLDER LAYER...   Each layer is a comma-separated list of top-level modules,
which may use those of earlier layers. docs/architecture.md describes them.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]
Import = tuple[Module, Module]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{$.*?^\}$", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([\w{][^;]*);")
QUALIFIED_NAME = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def module_of(source: Path, file: Path) -> Module:
    parts = file.relative_to(source).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def paths_in(tree: str) -> Iterator[Module]:
    """Flattens the tree of a `use` declaration."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\bas\s+\w+|\w+|[*{},]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = ()
            if token == "}":
                prefixes.pop()
        elif len(token.split()) == 1:
            path += (token,)


def resolve(path: Module, importer: Module, modules: set[Module]) -> Module | None:
    """The innermost module that a path names, if it is one of this crate's."""
    if path[0] == "crate":
        found, path = importer[:0], path[1:]
    elif path[0] in ("self", "super") or (*importer, path[0]) in modules:
        found = importer
    else:
        return None
    for step in path:
        if step == "super":
            found = found[:-1]
        elif (*found, step) in modules:
            found += (step,)
        elif step != "self":
            break
    return found


def imports_in(source: Path) -> set[Import]:
    files = {module_of(source, file): file for file in source.rglob("*.rs") if file.name != "main.rs"}
    modules, imports = set(files), set()
    for importer, file in files.items():
        code = UNIT_TESTS.sub("", COMMENT_OR_LITERAL.sub("", file.read_text(encoding="utf-8")))
        paths = [path for tree in USE.findall(code) for path in paths_in(tree)]
        paths += [tuple(name.split("::")) for name in QUALIFIED_NAME.findall(USE.sub("", code))]
        found = (resolve(path, importer, modules) for path in paths)
        imports |= {(importer, used) for used in found if used is not None and used != importer}
    return imports


def between_siblings(imports: set[Import]) -> Iterator[Import]:
    """Each import as one between the two folders or files in which its ends part ways."""
    for importer, used in imports:
        for depth, (ours, theirs) in enumerate(zip(importer, used, strict=False), start=1):
            if ours != theirs:
                yield importer[:depth], used[:depth]
                break


def name(module: Module) -> str:
    return "::".join(module) or "crate"


def cycles(imports: set[Import]) -> Iterator[str]:
    uses: dict[Module, list[Module]] = defaultdict(list)
    for importer, used in sorted(imports):
        uses[importer].append(used)
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "cycle: " + " -> ".join(map(name, cycle))
            uses[cycle[0]].remove(cycle[1])


def against_layers(imports: set[Import], layers: list[str]) -> Iterator[str]:
    rank = {module: index for index, layer in enumerate(layers) for module in layer.split(",")}
    for module in sorted({end[0] for ends in imports for end in ends if end} - set(rank)):
        yield f"{module} is in no layer"
    for importer, used in sorted(imports):
        if importer and used and rank.get(used[0], -1) > rank.get(importer[0], len(layers)):
            yield f"against the layers: {name(importer)} -> {name(used)}"


def faults(source: Path, layers: list[str]) -> list[str]:
    imports = imports_in(source)
    found = [*cycles(imports), *cycles(set(between_siblings(imports))), *against_layers(imports, layers)]
    return list(dict.fromkeys(found))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]), sys.argv[2:])) or None)
