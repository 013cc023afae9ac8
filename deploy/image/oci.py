"""Writes tar files and OCI archives whose bytes depend only on what is put in them."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

Json = dict[str, Any]

INDEX = "application/vnd.oci.image.index.v1+json"


@dataclass(frozen=True)
class Entry:
    """A file or, with no content, a folder. Its group is 0."""

    content: bytes | None
    mode: int = 0o644
    owner: int = 0


def tar(entries: Mapping[str, Entry]) -> bytes:
    """Adds the folders above each entry. Every time is 0."""
    folders = {str(folder): Entry(None, 0o755) for path in entries for folder in PurePosixPath(path).parents[:-1]}
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, entry in sorted({**folders, **entries}.items()):
            header = tarfile.TarInfo(path)
            header.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
            header.mode, header.uid, header.size = entry.mode, entry.owner, len(entry.content or b"")
            archive.addfile(header, io.BytesIO(entry.content or b""))
    return output.getvalue()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def encode(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def index_of(descriptors: list[Json]) -> bytes:
    return encode({"schemaVersion": 2, "mediaType": INDEX, "manifests": descriptors})


class Archive:
    """An OCI image layout with one tag."""

    def __init__(self) -> None:
        self.files = {"oci-layout": Entry(encode({"imageLayoutVersion": "1.0.0"}))}

    def add_blob(self, media_type: str, content: bytes) -> Json:
        name = digest(content)
        self.files["blobs/" + name.replace(":", "/")] = Entry(content)
        return {"mediaType": media_type, "digest": name, "size": len(content)}

    def write(self, path: Path, tagged: Json, tag: str) -> None:
        annotations = {"org.opencontainers.image.ref.name": tag}
        self.files["index.json"] = Entry(index_of([{**tagged, "annotations": annotations}]))
        path.parent.mkdir(parents=True, exist_ok=True)
        size = path.write_bytes(tar(self.files))
        print(f"{path}:{tag} is {tagged['digest']}, {size / 2**20:.1f} MiB")
