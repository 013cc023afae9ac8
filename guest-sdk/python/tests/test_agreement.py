"""The fake answers reads as the host does. The end-to-end suite `agreement` holds the tables to the real thing."""

import json
from pathlib import Path

import pytest
from windlass import Controller, Kind, Plugin, Response
from windlass.testing import Fake

TABLES = Path(__file__).parents[3] / "tests/e2e/tests/agreement"
TABLE = json.loads((TABLES / "reads.json").read_bytes())
FIELDS = json.loads((TABLES / "fields.json").read_bytes())


@pytest.mark.parametrize("case", TABLE["cases"], ids=lambda case: case["case"])
def test_the_fake_reads_as_the_api_server_does(case):
    query = case["query"]
    kind = Kind("v1", query["kind"], any_namespace=True)

    def reconcile(_, context):
        found = context.read(
            kind,
            namespace=query.get("namespace"),
            name=query.get("name"),
            label_selector=query.get("labelSelector"),
            field_selector=query.get("fieldSelector"),
        )
        keys = [f"{item['metadata'].get('namespace', '')}/{item['metadata']['name']}" for item in found]
        return Response(status={"found": keys})

    plugin = Plugin("test", "1", [Controller("test", Kind("v1", "Service"), reconcile, reads=[kind])])
    output = Fake(objects=TABLE["objects"]).run(plugin, "test", {"metadata": {"name": "a", "namespace": "here"}})
    expected = "InvalidQuery" if case["found"] is None else {"found": case["found"]}
    assert (output.reason or output.status) == expected


@pytest.mark.parametrize("case", FIELDS["cases"], ids=lambda case: case["case"])
def test_the_fake_shows_the_fields_that_the_host_does(case):
    read = Kind("example.com/v1", "Show", fields=case["fields"])
    child = Kind("example.com/v1", "Show", fields=case["fields"], omit_empty=True)

    def reconcile(_, context):
        found = context.read(read, field_selector=FIELDS["fieldSelector"])
        return Response(status={"children": context.children(child), "read": found})

    plugin = Plugin("test", "1", [Controller("test", Kind("v1", "Service"), reconcile, children=[child], reads=[read])])
    fake = Fake(children=[FIELDS["object"]], objects=[FIELDS["object"]])
    output = fake.run(plugin, "test", {"metadata": {"name": "a", "namespace": "here"}})
    shown = [FIELDS["always"] | case["shown"]]
    assert output.status == {"children": [] if case["isEmpty"] else shown, "read": shown}
