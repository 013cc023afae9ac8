"""The MyApp controller on kopf: async handlers, in-memory indexes, and no Events for log lines."""

import asyncio
import base64
import json
import os
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import kopf

Json = dict[str, Any]

MYAPPS = ("myapp.example.com", "v1alpha1", "myapps")
OURS = {"app.kubernetes.io/managed-by": "kopf"}
PATHS = {
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments/{}",
    "Service": "/api/v1/namespaces/{}/services/{}",
    "MyApp": "/apis/myapp.example.com/v1alpha1/namespaces/{}/myapps/{}/status",
}


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    settings.peering.standalone = True
    # A bare session, since the generated clients spend most of their time building models.
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    memo.session = aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {user['token']}"},
        raise_for_status=True,
    )
    # kopf's own worker limit counts idle workers too, so it would allow far fewer than 16 at once.
    memo.slots = asyncio.Semaphore(16)


async def send(memo: kopf.Memo, kind: str, namespace: str, name: str, body: Json) -> None:
    media, query = ("merge-patch+json", "") if kind == "MyApp" else ("apply-patch+yaml", "&force=true")
    url = f"{PATHS[kind].format(namespace, name)}?fieldManager=kopf{query}"
    headers = {"Content-Type": f"application/{media}"}
    async with memo.slots, memo.session.patch(url, data=json.dumps(body), headers=headers) as response:
        await response.read()


def desired(kind: str, app: kopf.Body) -> Json:
    name, spec = app["metadata"]["name"], app["spec"]
    labels = {"myapp": name}
    child: Json = {"kind": kind, "metadata": {"name": f"{name}-{kind.lower()}", "labels": labels | OURS}}
    if kind == "Deployment":
        container = {"name": "app-container", "image": spec["image"], "ports": [{"containerPort": spec["port"]}]}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        child["apiVersion"] = "apps/v1"
        child["spec"] = {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template}
    else:
        ports = [{"name": "http", "port": spec["port"], "targetPort": spec["port"]}]
        child["apiVersion"] = "v1"
        child["spec"] = {"type": "ClusterIP", "selector": labels, "ports": ports}
    kopf.append_owner_reference(child, owner=app)
    return child


async def apply(memo: kopf.Memo, kind: str, app: kopf.Body) -> None:
    child = desired(kind, app)
    await send(memo, kind, app["metadata"]["namespace"], child["metadata"]["name"], child)


def covers(live: object, wanted: object) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(covers(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(live) == len(wanted) and all(map(covers, live, wanted))
    return live == wanted


def status_of(app: kopf.Body, ready_replicas: int) -> Json:
    ready, generation = ready_replicas == app["spec"]["replicas"], app["metadata"]["generation"]
    condition = {
        "type": "Ready",
        "status": str(ready),
        "reason": "Reconciled" if ready else "WaitingForChildren",
        "message": "",
        "observedGeneration": generation,
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    return {"observedGeneration": generation, "readyReplicas": ready_replicas, "conditions": [condition]}


@kopf.index(*MYAPPS)
async def apps(uid: str, body: kopf.Body, **_: Any) -> dict[str, kopf.Body]:
    return {uid: body}


@kopf.on.create(*MYAPPS)
@kopf.on.update(*MYAPPS, field="spec")
async def reconcile(body: kopf.Body, old: Any, patch: kopf.Patch, memo: kopf.Memo, **_: Any) -> None:
    await apply(memo, "Deployment", body)
    if not old or old["port"] != body["spec"]["port"]:
        await apply(memo, "Service", body)
    patch.status.update(status_of(body, body.status.get("readyReplicas", 0)))


@kopf.on.event("apps", "v1", "deployments", labels=OURS)
@kopf.on.event("", "v1", "services", labels=OURS)
async def child_changed(event: kopf.RawEvent, body: kopf.Body, memo: kopf.Memo, **kwargs: Any) -> None:
    if event["type"] == "ADDED":
        return
    kind = body["kind"]
    for app in kwargs["apps"].get(body["metadata"]["ownerReferences"][0]["uid"], []):
        if event["type"] == "DELETED" or not covers(body["spec"], desired(kind, app)["spec"]):
            await apply(memo, kind, app)
        ready_replicas = body.status.get("readyReplicas", 0)
        if kind == "Deployment" and ready_replicas != app.status.get("readyReplicas", 0):
            status = {"status": status_of(app, ready_replicas)}
            await send(memo, "MyApp", app["metadata"]["namespace"], app["metadata"]["name"], status)
