"""Child options, discovery, packed files and CEL rules."""

from typing import Annotated, NotRequired, TypedDict

import pytest
from windlass import Child, Controller, CustomResource, Kind, Plugin, Response, Rolling, Rule, ServerVersion, packed
from windlass.testing import Fake

PARENT = {"metadata": {"name": "a", "namespace": "here"}}
JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}}
PODS = {"apiVersion": "v1", "kind": "Pod", "plural": "pods", "namespaced": True}
JOBS = {"apiVersion": "batch/v1", "kind": "Job", "plural": "jobs", "namespaced": True}


def run(fake, reconcile):
    return fake.run(Plugin("test", "1", [Controller("test", Kind("v1", "Service"), reconcile)]), "test", PARENT)


def answer(fake, question):
    return run(fake, lambda _, context: Response(status={"answer": question(context)})).status["answer"]


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"guards": []}, {}),
        ({"run_once": True, "during_teardown": True}, {"runOnce": True, "duringTeardown": True}),
        ({"keep_nulls": True}, {"keepNulls": True}),
        ({"guards": ("Pod", "Job/a")}, {"guards": ["Pod", "Job/a"]}),
        ({"rolling": Rolling("members")}, {"rolling": {"group": "members", "maxUnavailable": 1}}),
        ({"rolling": Rolling("members", 2)}, {"rolling": {"group": "members", "maxUnavailable": 2}}),
    ],
)
def test_only_the_options_that_are_set_are_sent(settings, options):
    assert run(Fake(), lambda *_: Response([Child(JOB, **settings)])).options("Job", "a") == options


def test_child_http_is_in_the_manifest_only_when_asked_for():
    assert Fake().manifest(Plugin("test", "1", [], child_http=True))["childHttp"] is True
    assert "childHttp" not in Fake().manifest(Plugin("test", "1", []))


def test_the_version_compares_with_a_tuple():
    assert (1, 34) <= answer(Fake(), lambda context: context.server_version()) < (1, 35)
    assert answer(Fake(version=ServerVersion(1, 9, "v1.9.0")), lambda context: context.server_version()) < (1, 30)


def test_kinds_are_listed_whole_or_by_api_version():
    fake = Fake(kinds=[PODS, JOBS])
    assert answer(fake, lambda context: context.kinds()) == [PODS, JOBS]
    assert answer(fake, lambda context: context.kinds("batch/v1")) == [JOBS]
    assert answer(fake, lambda context: [context.serves("v1", kind) for kind in ("Pod", "Job")]) == [True, False]


def test_packed_files_are_read_in_a_handler():
    fake = Fake(files={"b/é.txt": "é", "a": b"\xff", "empty": ""})
    assert answer(fake, lambda _: packed.paths()) == ["a", "b/é.txt", "empty"]
    assert answer(fake, lambda _: (packed.read_bytes("a"), packed.read_text("b/é.txt"))) == (b"\xff", "é")
    assert answer(fake, lambda _: packed.read_text("empty")) == ""
    assert "FileNotFoundError: no file c " in run(fake, lambda *_: packed.read_text("c")).message


def test_packed_files_are_read_in_set_up_but_not_at_top_level():
    manifest = Fake(files={"version": "2"}).manifest(lambda _: Plugin("test", packed.read_text("version"), []))
    assert manifest["version"] == "2"
    with pytest.raises(RuntimeError, match="top-level code"):
        packed.paths()


class Spec(TypedDict):
    size: NotRequired[Annotated[int, Rule("self > 0", "too small"), "How many.", Rule("self < 9", "too large")]]


def schema(**settings):
    crd = CustomResource("example.com/v1", "Thing", **settings).definition()
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def test_rules_go_on_the_root_the_spec_and_fields():
    root = schema(spec=Spec, rules=[Rule("a", "root")], spec_rules=[Rule("b", "spec")])
    spec = root["properties"]["spec"]
    assert [place["x-kubernetes-validations"] for place in (root, spec, spec["properties"]["size"])] == [
        [{"rule": "a", "message": "root"}],
        [{"rule": "b", "message": "spec"}],
        [{"rule": "self > 0", "message": "too small"}, {"rule": "self < 9", "message": "too large"}],
    ]


def test_a_spec_with_rules_has_no_default_that_could_break_them():
    root = schema(spec=Spec, spec_rules=[Rule("has(self.size)", "needs a size")])
    assert root["required"] == ["spec"]
    assert "default" not in root["properties"]["spec"]


def test_rules_join_those_of_a_schema_and_leave_it_unchanged():
    written = {"type": "object", "x-kubernetes-validations": [{"rule": "a"}]}
    spec = schema(spec=written, spec_rules=[Rule("b", "")])["properties"]["spec"]
    assert [entry["rule"] for entry in spec["x-kubernetes-validations"]] == ["a", "b"]
    assert written["x-kubernetes-validations"] == [{"rule": "a"}]
