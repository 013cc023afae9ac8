"""Keeps a ConfigMap for each Greeting."""

from typing import Annotated, TypedDict

from windlass import READY_COLUMN, Column, Context, Controller, CustomResource, Kind, Object, Plugin, Response


class Spec(TypedDict):
    name: Annotated[str, "Whom to greet."]


class Status(TypedDict):
    message: str


GREETING = CustomResource(
    "new-plugin.example.com/v1alpha1",
    "Greeting",
    spec=Spec,
    status=Status,
    columns=[Column("Message", "string", ".status.message"), READY_COLUMN],
)


def reconcile(greeting: Object[Spec], context: Context) -> Response:
    message = f"Hello, {greeting['spec']['name']}!"
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": greeting["metadata"]["name"]},
        "data": {"message": message},
    }
    return Response([config_map], status=Status(message=message))


greeter = Controller("greeting", GREETING, reconcile, children=[Kind("v1", "ConfigMap")])
plugin = Plugin("new-plugin", "0.1.0", [greeter])
