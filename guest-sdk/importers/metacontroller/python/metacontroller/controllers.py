"""A plan's controllers, as the SDK's."""

from datetime import timedelta

from windlass import Context, Controller, Kind, Response

from .hooks import Pass, Send
from .objects import kind_of
from .passes import run
from .plan import Fields, Imported


def controller_of(imported: Imported, send: Send) -> Controller:
    def reconcile(parent: Fields, context: Context) -> Response:
        return run(Pass(imported, parent, context, send))

    spec = imported["spec"]
    return Controller(
        spec["name"],
        kind_of(spec["parent"]),
        reconcile,
        children=[*map(_declared, spec["children"])],
        reads=[*map(_declared, spec["reads"])],
        writes=[*map(_declared, spec["writes"])],
        on={"deleting": reconcile, "detached": reconcile},
        finalizer=spec["finalizer"],
        label_selector=spec["parent"].get("labelSelector"),
        annotation_selector=spec["parent"].get("annotationSelector"),
        status=spec["status"],
        resync=timedelta(seconds=spec["resyncSeconds"]),
    )


def _declared(entry: Fields) -> Kind:
    options = {name: entry.get(name) for name in ("optional", "adopt", "inherit", "verbs", "subresource")}
    return Kind(entry["apiVersion"], entry["kind"], any_namespace=entry.get("anyNamespace"), **options)
