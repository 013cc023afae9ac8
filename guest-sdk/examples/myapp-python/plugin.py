"""Runs a container image as a Deployment behind a Service."""

from typing import Annotated, TypedDict

from windlass import READY_COLUMN, Column, Context, Controller, CustomResource, Kind, Object, Plugin, Response


class Spec(TypedDict):
    image: Annotated[str, "The container image.", {"minLength": 1}]
    replicas: Annotated[int, "How many Pods run.", {"format": "int32", "minimum": 0}]
    port: Annotated[int, "The container's and the Service's port.", {"minimum": 1, "maximum": 65535}]


class Status(TypedDict):
    readyReplicas: Annotated[int, {"format": "int32"}]


COLUMNS = [
    Column("Image", "string", ".spec.image"),
    Column("Replicas", "integer", ".spec.replicas"),
    Column("Ready Replicas", "integer", ".status.readyReplicas"),
    READY_COLUMN,
]
MY_APP = CustomResource("myapp.example.com/v1alpha1", "MyApp", spec=Spec, status=Status, columns=COLUMNS)
DEPLOYMENT = Kind("apps/v1", "Deployment", fields=["/status/readyReplicas"], omit_empty=True)


def reconcile(app: Object[Spec], context: Context) -> Response:
    name, spec, port = app["metadata"]["name"], app["spec"], app["spec"]["port"]
    labels = {"myapp": name}
    container = {"name": "app-container", "image": spec["image"], "ports": [{"containerPort": port}]}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": f"{name}-deployment", "labels": labels},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": f"{name}-service", "labels": labels},
        "spec": {
            "type": "ClusterIP",
            "selector": labels,
            "ports": [{"name": "http", "port": port, "targetPort": port}],
        },
    }
    observed = context.child(DEPLOYMENT, f"{name}-deployment") or {}
    ready = observed.get("status", {}).get("readyReplicas", 0)
    return Response([deployment, service], status=Status(readyReplicas=ready))


my_app = Controller("myapp", MY_APP, reconcile, children=[DEPLOYMENT, Kind("v1", "Service")])
plugin = Plugin("myapp", "0.1.0", [my_app])
