"""Joins the versions of a kind in one CRD."""

from collections.abc import Sequence

from ._conversion import Conversion
from ._crd import CustomResource
from ._kind import Document, Kind, present, same_objects
from ._response import Stalled


def hub_of(conversion: Conversion) -> Document:
    version, hub = conversion.version, conversion.hub
    if not same_objects(version, hub) or version.api_version == hub.api_version:
        raise Stalled("InvalidVersions", f"{version.api_version} {version.kind} needs another version as its hub")
    return {"apiVersion": hub.api_version, "kind": hub.kind}


def definition(kind: Kind, declared: Sequence[CustomResource], conversions: Sequence[Conversion]) -> Document:
    """The CRD of `kind`, with every version of it that is in `declared`, in that order."""

    def refusal(why: str) -> Stalled:
        return Stalled("InvalidVersions", f"{kind.kind} {why}")

    own = [one for one in declared if same_objects(one, kind)]
    crds: dict[str, Document] = {}
    for one in own:
        crd = one.definition()
        if crds.setdefault(one.api_version, crd) != crd:
            raise refusal(f"has {one.api_version} twice")
    first = crds[own[0].api_version]
    if len(crds) == 1:
        return first

    conversions = [one for one in conversions if same_objects(one.hub, kind)]
    hub = conversions[0].hub if conversions else own[0]
    if conversions and (rest := crds.keys() - {hub.api_version, *(one.version.api_version for one in conversions)}):
        raise refusal(f"has no conversion for {min(rest)}")
    storage, *others = {one.api_version for one in own if one.storage} or {hub.api_version}
    if others:
        raise refusal("has more than one version marked for storage")
    if len({(crd["metadata"]["name"], crd["spec"]["scope"]) for crd in crds.values()}) > 1:
        raise refusal("must have the same plural and scope in every version")
    short_names = list(dict.fromkeys(name for one in own for name in one.short_names or ()))
    names = first["spec"]["names"] | present(shortNames=short_names or None)
    versions = [crd["spec"]["versions"][0] | {"storage": name == storage} for name, crd in crds.items()]
    return first | {"spec": first["spec"] | {"names": names, "versions": versions}}
