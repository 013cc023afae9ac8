"""The read-only files that are packed into the plugin's `.wasm`.

Read them in a handler or in `def plugin(config)`. Top-level code runs at build time, before they are packed.
"""

from . import _packed

__all__ = ["paths", "read_bytes", "read_text"]


def paths() -> list[str]:
    """Every file's path: sorted, relative, and with `/` between the parts."""
    return [path for path in _packed.current().paths() if not path.startswith(_packed.DRAFT)]


def read_bytes(path: str) -> bytes:
    """One file. Raises `FileNotFoundError` if it is not packed."""
    if (content := _packed.current().read(path)) is None:
        raise FileNotFoundError(f"no file {path} is packed into the plugin")
    return content


def read_text(path: str) -> str:
    """One file, as UTF-8."""
    return read_bytes(path).decode()
