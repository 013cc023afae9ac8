"""Finds the C runtime that a program needs, on the machine that linked it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from oci import Entry

# Before 2.34, glibc loads these to look up a host name, and ldd does not show them.
RESOLVERS = ("libnss_files.so.2", "libnss_dns.so.2")


def files_for(program: Path) -> dict[str, Entry]:
    loader, libraries = linked_to(program)
    # The image has no ld.so.cache, so all go where the loader is sure to look.
    folder = libraries["libc.so.6"].parent
    for resolver in filter(Path.exists, (folder / name for name in RESOLVERS)):
        libraries |= {resolver.name: resolver} | linked_to(resolver)[1]
    sources = {loader: loader} | {folder / name: source for name, source in libraries.items()}
    files = {str(path.relative_to("/")): Entry(source.read_bytes(), 0o755) for path, source in sources.items()}
    return files | package_records(list(sources.values()))


def linked_to(program: Path) -> tuple[Path, dict[str, Path]]:
    """The dynamic loader, and each library by name."""
    ldd = subprocess.run([shutil.which("ldd") or "ldd", program.resolve()], capture_output=True, text=True, env={})
    loader = re.search(r"^\t(/\S+)", ldd.stdout, re.MULTILINE)
    libraries = {name: Path(path) for name, path in re.findall(r"^\t([^/\s]+) => (/\S+)", ldd.stdout, re.MULTILINE)}
    if loader is None or "libc.so.6" not in libraries or "not found" in ldd.stdout:
        sys.exit(f"{program} must be a glibc program that runs on this machine; ldd says:\n{ldd.stdout}{ldd.stderr}")
    return Path(loader[1]), libraries


def package_records(libraries: list[Path]) -> dict[str, Entry]:
    """On Debian and Ubuntu, the libraries' licences, and their versions where scanners look for them."""
    if not shutil.which("dpkg-query"):
        return {}
    # Since /lib became a link to /usr/lib, a package may list a file under either.
    resolved = [str(library.resolve()) for library in libraries]
    owners = dpkg_query("--search", *resolved, *(path.removeprefix("/usr") for path in resolved))
    files = {"etc/os-release": Entry(Path("/etc/os-release").read_bytes())}
    for name, architecture in set(re.findall(r"^([^\s:]+):(\w+): ", owners, re.MULTILINE)):
        files[f"var/lib/dpkg/status.d/{name}"] = Entry(dpkg_query("--status", f"{name}:{architecture}").encode())
        if (licence := Path(f"/usr/share/doc/{name}/copyright")).exists():
            files[str(licence.relative_to("/"))] = Entry(licence.read_bytes())
    return files


def dpkg_query(*args: str) -> str:
    return subprocess.run(["dpkg-query", *args], capture_output=True, text=True).stdout
