"""Prints the libraries that a project's code names, starting from `plugin.py`. The arguments are its Python files.

`windlass dev` runs this after a save, to see whether the component that it has will do.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path


def libraries(files: list[Path]) -> set[str]:
    found, pending, seen = set(), ["plugin"], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        own = [file for file in files if file.parts[0].removesuffix(".py") == name.partition(".")[0]]
        if not own:
            found.add(name)
        for file in own:
            pending += _named(ast.parse(file.read_bytes()))
    return {name for name in found if not name.startswith("windlass.")}


def _named(tree: ast.AST) -> Iterator[str]:
    pending = [tree]
    while pending:
        node = pending.pop()
        match node:
            case ast.If(test=ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=otherwise):
                pending += otherwise
                continue
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), names=names, level=0):
                yield module
                # Any of these may be a submodule.
                yield from (f"{module}.{alias.name}" for alias in names if alias.name.islower())
            case ast.Call(
                func=ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(str(module)), *_],
            ):
                yield module
        pending += ast.iter_child_nodes(node)


if __name__ == "__main__":
    print(*libraries([Path(file) for file in sys.argv[1:]]), sep="\n")
