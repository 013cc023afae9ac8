from dataclasses import replace
from typing import NotRequired, TypedDict

import pytest
from windlass import (
    Controller,
    Conversion,
    Converted,
    CustomResource,
    FieldError,
    Findings,
    Kind,
    Plugin,
    Problem,
    Response,
    User,
    Webhook,
)
from windlass.testing import Fake


class Port(TypedDict):
    name: str


class Spec(TypedDict):
    size: int
    color: NotRequired[str]
    ports: NotRequired[list[Port]]


HUB = CustomResource("a.io/v2", "Box", spec=Spec)
V1, V3 = (CustomResource(f"a.io/{name}", "Box", spec={"type": "object"}) for name in ("v1", "v3"))
MAP = Kind("v1", "ConfigMap")
METADATA = {"name": "a", "namespace": "here", "labels": {"a": "b"}, "annotations": {"c": "d"}}
BOX = {"metadata": METADATA, "spec": {"size": 1}}


def converting(version):
    return Conversion(
        version,
        hub=HUB,
        to_hub=lambda box: Converted({"size": int(box["spec"]["size"])}),
        from_hub=lambda box: Converted({"size": str(box["spec"]["size"])}),
    )


def plugin_of(**parts):
    return Plugin("test", "1", **parts)


def versions_of(*keys, **parts):
    [crd] = Fake().manifest(plugin_of(**parts))["crds"]
    return [tuple(map(version.get, keys)) for version in crd["spec"]["versions"]]


def test_the_manifest_names_webhooks_and_hubs_only_if_there_are_any():
    assert list(Fake().manifest(plugin_of())) == ["name", "version", "crds", "controllers"]
    webhook = Webhook(Kind("v1", "Pod"), validate=lambda *_: None, on_delete=True, reads=[MAP])
    manifest = Fake().manifest(plugin_of(webhooks=[webhook], conversions=[converting(V1), converting(V3)]))
    functions, reads = {"validate": True, "default": False}, [{"apiVersion": "v1", "kind": "ConfigMap"}]
    assert manifest["webhooks"] == [{"apiVersion": "v1", "kind": "Pod", **functions, "onDelete": True, "reads": reads}]
    assert manifest["conversions"] == [{"apiVersion": "a.io/v2", "kind": "Box"}]


def test_versions_share_a_crd_and_the_hub_is_stored_unless_another_is_marked():
    def stored(**parts):
        return versions_of("name", "storage", **parts)

    controllers, marked = [Controller("box", HUB, lambda *_: Response())], replace(V1, storage=True)
    assert stored(crds=[V1], controllers=controllers, conversions=[converting(V1)]) == [("v1", False), ("v2", True)]
    assert stored(controllers=controllers, conversions=[converting(marked)]) == [("v2", False), ("v1", True)]
    assert stored(crds=[V3, V1]) == [("v3", True), ("v1", False)]


def test_a_version_can_be_deprecated_or_no_longer_served_and_add_short_names():
    crds = [replace(V1, deprecated="old", served=False), replace(V3, deprecated=True, short_names=["b"])]
    found = versions_of("served", "deprecated", "deprecationWarning", crds=crds)
    assert found == [(False, True, "old"), (True, True, None)]
    assert Fake().manifest(plugin_of(crds=crds))["crds"][0]["spec"]["names"]["shortNames"] == ["b"]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"crds": [V1, replace(V1, spec=Spec)]}, "a.io/v1 twice"),
        ({"crds": [V1, replace(V3, cluster_scoped=True)]}, "same plural and scope"),
        ({"crds": [replace(V1, storage=True), replace(V3, storage=True)]}, "more than one"),
        ({"crds": [V3], "conversions": [converting(V1)]}, "no conversion for a.io/v3"),
        ({"conversions": [converting(replace(V1, kind="Bag"))]}, "another version as its hub"),
    ],
)
def test_versions_that_do_not_go_together_are_refused(parts, message):
    with pytest.raises(Problem, match=message):
        Fake().manifest(plugin_of(**parts))


def test_validate_sees_the_write_and_is_asked_about_a_delete_only_with_on_delete():
    shrinks = FieldError("spec.size", "cannot shrink")

    def validate(box, admission):
        old = admission.old_object
        errors = [shrinks] if old and box["spec"]["size"] < old["spec"]["size"] else []
        return Findings(errors, [f"{admission.operation},{admission.user.username},{admission.dry_run}"])

    def ask(on_delete=False, **write):
        plugin = plugin_of(webhooks=[Webhook(HUB, validate=validate, on_delete=on_delete)])
        return Fake().validate(plugin, HUB, BOX, **write)

    assert ask() == Findings([], ["CREATE,,False"])
    found = ask(old_object={"spec": {"size": 2}}, user=User("ann"), dry_run=True)
    assert found == Findings([shrinks], ["UPDATE,ann,True"])
    assert ask(operation="DELETE") == Findings()
    assert ask(on_delete=True, operation="DELETE").warnings == ["DELETE,,False"]
    with pytest.raises(TypeError, match="'old'"):
        ask(old=BOX)


def test_a_webhook_reads_its_own_kinds_and_those_of_its_kinds_controllers():
    def validate(_, admission):
        return Findings(warnings=[item["metadata"]["name"] for item in admission.read(MAP)])

    def ask(reads=(), **parts):
        places = [METADATA, {"name": "b", "namespace": "there"}]
        fake = Fake(objects=[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": place} for place in places])
        return fake.validate(plugin_of(webhooks=[Webhook(HUB, validate=validate, reads=reads)], **parts), HUB, BOX)

    with pytest.raises(Problem, match="NotGranted"):
        ask()
    assert ask(reads=[MAP]).warnings == ["a"]
    assert ask(controllers=[Controller("box", V1, lambda *_: Response(), reads=[MAP])]).warnings == ["a"]


def test_default_changes_a_copy_whatever_the_old_object_is():
    plugin = plugin_of(webhooks=[Webhook(HUB, default=lambda box, _: box["spec"].setdefault("color", "grey"))])
    assert Fake().default(plugin, HUB, BOX, old_object={})["spec"] == {"size": 1, "color": "grey"}
    assert BOX["spec"] == {"size": 1}
    with pytest.raises(Problem, match="NoWebhook"):
        Fake().validate(plugin, HUB, BOX)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (None, "spec is required"),
        ({"size": None}, "spec.size is required"),
        ({"size": True}, "spec.size must be of type integer"),
        ({"size": 1, "ports": [{"name": "a"}, {}]}, "spec.ports[1].name is required"),
    ],
)
def test_an_object_that_does_not_fit_its_type_is_refused_before_any_function_runs(spec, message):
    plugin = plugin_of(webhooks=[Webhook(HUB, default=lambda *_: None)], conversions=[converting(V1)])
    with pytest.raises(Problem) as defaulting:
        Fake().default(plugin, HUB, {"spec": spec})
    with pytest.raises(Problem) as conversion:
        Fake().convert(plugin, HUB, V1, {"spec": spec})
    assert str(defaulting.value) == str(conversion.value) == f"InvalidObject: {message}"


def test_a_conversion_goes_by_way_of_the_hub_and_keeps_what_the_converter_leaves_out():
    plugin = plugin_of(conversions=[converting(V1), converting(V3)])
    rest = {"kind": "Box", "metadata": METADATA, "status": {"seen": 1}}
    converted = Fake().convert(plugin, V1, V3, {**rest, "spec": {"size": "07"}})
    assert converted == {**rest, "apiVersion": "a.io/v3", "spec": {"size": "7"}}
    with pytest.raises(Problem, match="NoWebhook"):
        Fake().convert(plugin, HUB, Kind("a.io/v4", "Box"), BOX)


def test_a_converter_may_replace_the_status_and_the_annotations():
    conversion = replace(converting(V1), to_hub=lambda _: Converted({}, status={"seen": 2}, annotations={}))
    converted = Fake().convert(plugin_of(conversions=[conversion]), V1, HUB, {**BOX, "status": {"seen": 1}})
    assert (converted["metadata"], converted["status"]) == ({**METADATA, "annotations": {}}, {"seen": 2})


@pytest.mark.parametrize("slip", [False, [], {"errors": []}, Findings(["bad"]), Findings(warnings="bad")])
def test_validate_must_return_findings(slip):
    with pytest.raises(TypeError, match="must"):
        Fake().validate(plugin_of(webhooks=[Webhook(HUB, validate=lambda *_: slip)]), HUB, BOX)


def test_a_result_that_would_be_ignored_is_an_error():
    conversion = replace(converting(V1), to_hub=lambda _: {"size": 1})
    plugin = plugin_of(webhooks=[Webhook(HUB, default=lambda box, _: {**box})], conversions=[conversion])
    with pytest.raises(TypeError, match="not return another"):
        Fake().default(plugin, HUB, BOX)
    with pytest.raises(TypeError, match="must return a Converted"):
        Fake().convert(plugin, V1, HUB, BOX)
