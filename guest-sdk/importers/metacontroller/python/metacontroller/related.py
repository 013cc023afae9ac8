"""The objects that the customize hook asks for."""

from windlass import Stalled

from .hooks import Pass, call, invalid
from .objects import Group, at, kind_of
from .plan import Fields, Served


def related(this: Pass, parent: Fields) -> list[Group]:
    if not (hook := this.imported["hooks"].get("customize")):
        return []
    request = {"controller": this.imported["object"], "parent": parent}
    answer = call(this.send, "customize", hook, request, {"relatedResources": "a list of objects"})
    home = at(parent, "metadata.namespace") if hook["version"] == "v1" else None
    return [_find(this, rule, home) for rule in answer.get("relatedResources", ()) if rule is not None]


def _find(this: Pass, rule: Fields, home: str | None) -> Group:
    """`home` is the only namespace that may be read, if there is such a bound."""
    kind = _declared(this, rule.get("apiVersion", ""), rule.get("resource", ""))
    labels, namespaces, namespace = rule.get("labelSelector"), rule.get("namespaceSelector"), rule.get("namespace")
    names = rule.get("names") or []
    by_namespaces = namespaces is not None
    leaves_home = home and kind["namespaced"] and (by_namespaces or (namespace and namespace != home))
    for is_wrong, why in (
        (not isinstance(names, list), "needs a list as its names"),
        (names and (labels is not None or by_namespaces), "has both names and a selector"),
        (namespace and by_namespaces, "has both a namespace and a namespaceSelector"),
        (by_namespaces and not kind["namespaced"], "has a namespaceSelector, but they are in no namespace"),
        (leaves_home, "leaves the parent's namespace, which needs version v2 of the hook"),
    ):
        if is_wrong:
            raise invalid(f"the related rule for {kind['plural']} {why}")
    read = this.context.read
    answers = [read(kind_of(kind), namespace=namespace, name=name, label_selector=labels) for name in names or [None]]
    found = [item for answer in answers for item in answer]
    if not by_namespaces:
        return kind, found
    selected = read(kind_of(_declared(this, "v1", "namespaces")), label_selector=namespaces)
    allowed = {one["metadata"]["name"] for one in selected}
    return kind, [item for item in found if item["metadata"]["namespace"] in allowed]


def _declared(this: Pass, api_version: str, resource: str) -> Served:
    for kind in this.imported["related"]:
        if (kind["apiVersion"], kind["plural"]) == (api_version, resource):
            return kind
    advice = f"import again with --related {api_version}/{resource}"
    raise Stalled("RelatedNotDeclared", f"the customize hook asks for {resource}; {advice}")
