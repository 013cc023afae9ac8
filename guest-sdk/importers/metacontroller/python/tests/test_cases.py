"""The table that the TypeScript guest must pass too."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
from windlass import HttpResponse, Plugin
from windlass.testing import Fake, Output

from metacontroller.controllers import controller_of
from metacontroller.plan import Fields, Hook

TABLE = json.loads((Path(__file__).parents[2] / "cases.json").read_text(encoding="utf-8"))


def merged(base: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    kept = {key: value for key, value in base.items() if key not in patch}
    return kept | {key: merged(base.get(key), value) for key, value in patch.items() if value is not None}


def picked(value: Any, wanted: Fields) -> Fields:
    def follow(inner: Any, pointer: str) -> Any:
        for key in pointer.removeprefix("/").split("/"):
            inner = inner[int(key) if isinstance(inner, list) else key]
        return inner

    return {pointer: follow(value, pointer) for pointer in wanted}


def summary(output: Output) -> Fields:
    children = [
        {**vars(one), "options": {"duringTeardown": True} if one.during_teardown else {}}
        for one in output.children or ()
    ]
    pods = [one.object for one in output.children or () if one.object["kind"] == "Pod"]
    records = [one.object["metadata"]["annotations"] for one in output.children or () if one.object["kind"] != "Pod"]
    return {
        **vars(output),
        "children": None if output.children is None else children,
        "writes": [vars(write) for write in output.writes],
        "requeueAfterMs": output.requeue_after and output.requeue_after / timedelta(milliseconds=1),
        "names": [pod["metadata"]["name"] for pod in pods],
        "images": [pod.get("spec", {}).get("image") for pod in pods],
        "record": records and json.loads(records[0]["metacontroller.windlass.dev/revisions"]),
    }


@pytest.mark.parametrize("case", TABLE["cases"], ids=lambda case: case["name"])
def test_case(case: Fields) -> None:
    sent: list[tuple[str, Fields]] = []

    def send(hook: Hook, body: bytes) -> HttpResponse:
        sent.append((hook["path"], json.loads(body)))
        call = case["calls"][len(sent) - 1]
        return HttpResponse(call.get("status", 200), json.dumps(call["answer"]).encode(), call.get("headers", {}))

    imported, parent = (merged(TABLE[key], case.get(key, {})) for key in ("imported", "parent"))
    fake = Fake(
        children=case.get("children", ()),
        objects=case.get("objects", ()),
        phase=case.get("phase", "active"),
        rejected=case.get("rejected", ()),
    )
    output = fake.run(Plugin("p", "1", [controller_of(imported, send)]), "flock", parent)
    assert picked(summary(output), case["expect"]) == case["expect"], output.message
    for (path, request), call in zip(sent, case["calls"], strict=True):
        assert (path, picked(request, call.get("request", {}))) == (call["path"], call.get("request", {}))
