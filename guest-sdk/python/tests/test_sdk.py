from datetime import timedelta
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest
from windlass import (
    READY_COLUMN,
    Controller,
    CustomResource,
    HttpResponse,
    Kind,
    Plugin,
    Response,
    Waiting,
)
from windlass.testing import Fake

PODS = Kind("v1", "Pod")
PARENT = {"metadata": {"name": "a", "namespace": "here"}}


def plugin_of(reconcile, **options):
    return Plugin("test", "1", [Controller("test", Kind("v1", "Service"), reconcile, **options)])


def pod(name, namespace="here", node=None, **labels):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}


@pytest.mark.parametrize(
    ("phase", "finalizer", "children"),
    [("deleting", False, None), ("deleting", True, []), ("detached", False, []), ("uninstalling", True, None)],
)
def test_unhandled_phases_get_the_contracts_defaults(phase, finalizer, children):
    output = Fake(phase=phase).run(plugin_of(lambda *_: 1 / 0, finalizer=finalizer), "test", PARENT)
    assert (output.outcome, output.children) == ("done", children)


def test_a_phase_handler_wins_over_finalize_which_never_runs_on_uninstall():
    def says(word):
        return lambda *_: Response(status={"by": word})

    plugin = plugin_of(says("reconcile"), finalize=says("finalize"), on={"detached": says("on")})
    statuses = [Fake(phase=p).run(plugin, "test", PARENT).status for p in ("deleting", "detached", "uninstalling")]
    assert statuses == [{"by": "finalize"}, {"by": "on"}, None]


def failing_halfway():
    yield pod("a")
    raise KeyError("spec")


@pytest.mark.parametrize("returned", [None, [], Response({}), Response(""), Response(failing_halfway())])
def test_a_slip_is_a_retry_that_leaves_the_children(returned):
    output = Fake().run(plugin_of(lambda *_: returned), "test", PARENT)
    assert (output.outcome, output.reason, output.children) == ("retry", "ReconcileFailed", None)


def test_the_shortest_delay_wins():
    outcome = Waiting("Soon", "", requeue_after=timedelta(seconds=1))
    response = Response(outcome=outcome, requeue_after=timedelta(seconds=5))
    assert Fake().run(plugin_of(lambda *_: response), "test", PARENT).requeue_after == timedelta(seconds=1)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, "ab"),
        ({"name": "b"}, "b"),
        ({"label_selector": {"matchLabels": {"tier": "web"}}}, "a"),
        ({"label_selector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}]}}, "b"),
        ({"field_selector": "spec.nodeName="}, "a"),
        ({"field_selector": "spec.nodeName!=,metadata.name==b"}, "b"),
    ],
)
def test_the_fake_answers_queries(query, names):
    fake = Fake(objects=[pod("b", node="n"), pod("a", tier="web"), pod("c", "there")])
    output = fake.run(plugin_of(lambda _, context: Response(context.read(PODS, **query)), reads=[PODS]), "test", PARENT)
    assert "".join(child.object["metadata"]["name"] for child in output.children) == names


def test_the_fake_refuses_an_undeclared_kind():
    output = Fake().run(plugin_of(lambda _, context: Response(context.read(PODS))), "test", PARENT)
    assert (output.reason, output.children) == ("NotGranted", None)


def test_the_fake_answers_http():
    plugin = plugin_of(lambda _, context: Response(status=context.fetch("https://a.example", body='{"é": 1}').json()))
    assert Fake(http=lambda request: HttpResponse(200, request.body)).run(plugin, "test", PARENT).status == {"é": 1}
    assert Fake().run(plugin, "test", PARENT).reason == "HttpFailed"


def test_the_manifest_has_every_option():
    plugin = plugin_of(
        None,
        children=[Kind("v1", "Pod", any_namespace=True, optional=True, fields=[], adopt="/spec/selector")],
        reads=[Kind("v1", "Secret", verbs=["get"])],
        writes=[Kind("v1", "Pod", verbs=["create"], subresource="binding")],
        annotation_selector={"matchLabels": {"a": "b"}},
        field_selector="spec.type=",
        status="guest",
        resync=timedelta(minutes=1),
        concurrency=1,
    )
    pods = {"apiVersion": "v1", "kind": "Pod"}
    selectors = {"annotationSelector": {"matchLabels": {"a": "b"}}, "fieldSelector": "spec.type="}
    assert Fake().manifest(plugin)["controllers"] == [
        {
            "name": "test",
            "parent": {"apiVersion": "v1", "kind": "Service", **selectors},
            "children": [{**pods, "anyNamespace": True, "optional": True, "fields": [], "adopt": "/spec/selector"}],
            "reads": [{"apiVersion": "v1", "kind": "Secret", "verbs": ["get"]}],
            "writes": [{**pods, "verbs": ["create"], "subresource": "binding"}],
            "finalizer": False,
            "status": "guest",
            "resyncSeconds": 60,
            "concurrency": 1,
        }
    ]


class Spec(TypedDict):
    mode: Literal["a", "b"]
    size: Annotated[int, "How many.", {"default": 1}]
    port: "NotRequired[int | str]"
    labels: NotRequired[dict[str, str | None]]
    extra: NotRequired[dict[str, Any]]
    nested: NotRequired[list["Spec"]]


def test_a_crd_follows_the_annotations():
    crd = CustomResource("example.com/v1", "Policy", spec=Spec, status=Spec, columns=[READY_COLUMN]).definition()
    version = crd["spec"]["versions"][0]
    schemas, unchecked = version["schema"]["openAPIV3Schema"]["properties"], "x-kubernetes-preserve-unknown-fields"
    assert crd["metadata"]["name"] == "policies.example.com"
    assert [column["name"] for column in version["additionalPrinterColumns"]] == ["Ready", "Age"]
    assert "required" not in schemas["status"]
    assert schemas["spec"]["required"] == ["mode"]
    assert schemas["spec"]["properties"] == {
        "mode": {"type": "string", "enum": ["a", "b"]},
        "size": {"type": "integer", "description": "How many.", "default": 1},
        "port": {"x-kubernetes-int-or-string": True},
        "labels": {"type": "object", "additionalProperties": {"type": "string", "nullable": True}},
        "extra": {"type": "object", unchecked: True},
        "nested": {"type": "array", "items": {unchecked: True}},
    }
