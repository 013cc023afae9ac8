"""The definition of the host's image. `make image` runs it."""

import argparse
import gzip
import sys
from pathlib import Path

import oci
import runtime
from oci import Entry

USER = 65532
PROGRAM = "usr/local/bin/windlass"
CACHE = "var/cache/windlass"
LICENCE = Path(__file__).resolve().parents[2] / "LICENSE"
# By the machine field of an ELF header.
ARCHITECTURES = {62: "amd64", 183: "arm64"}


def root_files(binary: Path, ca_roots: Path) -> dict[str, Entry]:
    return runtime.files_for(binary) | {
        PROGRAM: Entry(binary.read_bytes(), 0o755),
        # OpenShift runs it as any user, in group 0.
        CACHE: Entry(None, 0o770, USER),
        "tmp": Entry(None, 0o1777),
        "etc/passwd": Entry(f"root:x:0:0::/:/sbin/nologin\nwindlass:x:{USER}:{USER}::/:/sbin/nologin\n".encode()),
        "etc/group": Entry(f"root:x:0:\nwindlass:x:{USER}:\n".encode()),
        "etc/nsswitch.conf": Entry(b"passwd: files\ngroup: files\nhosts: files dns\n"),
        "etc/ssl/certs/ca-certificates.crt": Entry(ca_roots.read_bytes()),
        "usr/share/doc/windlass/LICENSE": Entry(LICENCE.read_bytes()),
    }


def settings(version: str) -> oci.Json:
    return {
        # Numeric, so that a kubelet can tell that it is not root.
        "User": f"{USER}:{USER}",
        "Entrypoint": [f"/{PROGRAM}"],
        "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", f"WINDLASS_CACHE_DIR=/{CACHE}"],
        "WorkingDir": "/",
        "ExposedPorts": {"8080/tcp": {}},
        "Labels": {
            "org.opencontainers.image.title": "windlass",
            "org.opencontainers.image.version": version,
            "org.opencontainers.image.licenses": "Apache-2.0",
        },
    }


def platform_of(binary: Path) -> oci.Json:
    with binary.open("rb") as file:
        header = file.read(20)
    architecture = ARCHITECTURES.get(int.from_bytes(header[18:], "little"))
    if not header.startswith(b"\x7fELF") or architecture is None:
        sys.exit(f"{binary} is not a program for Linux on x86-64 or arm64")
    return {"os": "linux", "architecture": architecture}


def pack(binary: Path, ca_roots: Path, version: str, output: Path) -> None:
    platform, archive = platform_of(binary), oci.Archive()
    root = oci.tar(root_files(binary, ca_roots))
    layer = archive.add_blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip.compress(root, 6, mtime=0))
    description = {
        **platform,
        "config": settings(version),
        "rootfs": {"type": "layers", "diff_ids": [oci.digest(root)]},
    }
    config = archive.add_blob("application/vnd.oci.image.config.v1+json", oci.encode(description))
    media_type = "application/vnd.oci.image.manifest.v1+json"
    manifest = oci.encode({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer]})
    archive.write(output, {**archive.add_blob(media_type, manifest), "platform": platform}, version)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--ca-roots", type=Path, required=True)
    parser.add_argument("--version", required=True)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    try:
        pack(args.binary, args.ca_roots, args.version, args.output)
    except OSError as error:
        sys.exit(f"cannot pack the image: {error}")
