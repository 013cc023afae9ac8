"""Joins the archives of several architectures into one, under one tag."""

import argparse
import json
import tarfile
from pathlib import Path

import oci


def files_in(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}


def merge(images: list[Path], version: str, output: Path) -> None:
    merged = oci.Archive()
    manifests: list[oci.Json] = []
    for files in map(files_in, sorted(images)):
        merged.files |= {name: oci.Entry(content) for name, content in files.items() if name.startswith("blobs/")}
        (manifest,) = json.loads(files["index.json"])["manifests"]
        del manifest["annotations"]
        manifests.append(manifest)
    merged.write(output, merged.add_blob(oci.INDEX, oci.index_of(manifests)), version)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--version", required=True)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    merge(args.images, args.version, args.output)
