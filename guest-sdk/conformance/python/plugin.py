"""The conformance guest; ../README.md describes it."""

import logging
import random
import secrets
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypedDict

from gadget import with_gadgets
from windlass import (
    Child,
    Context,
    Controller,
    CustomResource,
    Event,
    Kind,
    Object,
    Plugin,
    Response,
    Retry,
    Rolling,
    Rule,
    Stalled,
    Waiting,
    Write,
    keep,
    packed,
    reference_to,
)


class Config(TypedDict, total=False):
    group: str
    origin: str
    writes: bool
    additions: bool
    webhooks: bool


class Spec(TypedDict):
    case: str
    text: Annotated[str, {"default": ""}]
    number: Annotated[int, {"format": "int64", "default": 0}]
    args: Annotated[dict[str, Any], {"default": {}}]


class Status(TypedDict):
    result: dict[str, Any]


CONFIG_MAP = Kind("v1", "ConfigMap")


def names(objects: list[dict[str, Any]]) -> list[str]:
    return [item["metadata"]["name"] for item in objects]


def millis(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def child_of(entry: dict[str, Any]) -> Child:
    options = entry.get("options", {})
    rolling = options.get("rolling")
    return Child(
        **{key: value for key, value in entry.items() if key != "options"},
        run_once=options.get("runOnce", False),
        during_teardown=options.get("duringTeardown", False),
        keep_nulls=options.get("keepNulls", False),
        guards=options.get("guards", ()),
        rolling=Rolling(rolling["group"], rolling.get("maxUnavailable", 1)) if rolling else None,
    )


def library(text: str, seconds: int) -> dict[str, str]:
    import hashlib
    import string
    import zoneinfo

    time = datetime.fromtimestamp(seconds, zoneinfo.ZoneInfo("Europe/Berlin"))
    berlin = string.Template("$hour:$minute").substitute(hour=f"{time:%H}", minute=f"{time:%M}")
    return {"sha256": hashlib.sha256(text.encode()).hexdigest(), "berlin": berlin}


def reconcile(probe: Object[Spec], context: Context) -> Response:
    name, namespace = probe["metadata"]["name"], probe["metadata"]["namespace"]
    text, number, args = probe["spec"]["text"], probe["spec"]["number"], probe["spec"]["args"]

    def the_child(data: Mapping[str, str]) -> list[dict[str, Any]]:
        return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}]

    def result(**fields: object) -> Status:
        return {"result": fields}

    match probe["spec"]["case"]:
        case "echo":
            status = result(
                text=text, characters=len(text), next=number + 1, args=args, group=context.config.get("group")
            )
            return Response(the_child({"text": text, "number": str(number)}), status=status)
        case "children":
            observed = context.children(CONFIG_MAP)
            children = [child_of(entry) for entry in args.get("children", [])]
            children += map(keep, observed if args.get("keep") else [])
            rejected = [f"{write['name']}:{write['reason']}" for write in context.rejected_writes()]
            return Response(children, status=result(observed=names(observed), rejected=rejected))
        case "read":
            kind, labels = Kind("v1", args.get("kind", "ConfigMap")), args.get("labels", {})
            matching = context.read(kind, label_selector={"matchLabels": labels}, field_selector=args.get("fields"))
            return Response(status=result(names=names(matching)))
        case "get":
            return Response(status=result(data=(context.get(CONFIG_MAP, namespace, text) or {}).get("data", {})))
        case "write":
            write = Write(args["verb"], args["body"])
            if not text:
                return Response(writes=[write])
            if write.verb == "create":
                target = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": text}
                return Response(writes=[replace(write, target=target)])
            found = context.get(CONFIG_MAP, namespace, text)
            return Response(writes=[replace(write, target=reference_to(found))] if found else [])
        case "outcome":
            problem_type = {"waiting": Waiting, "retry": Retry, "stalled": Stalled}[args["outcome"]]
            outcome = problem_type("Asked", text, requeue_after=timedelta(milliseconds=number) or None)
            if args.get("thrown"):
                raise outcome
            events = [Event("Noted", text), Event("Warned", text, warning=True)]
            status = result(at=millis(context.now))
            return Response(the_child({"text": text}), status=status, events=events, outcome=outcome)
        case "log":
            print("printed", text)
            logging.warning("warned %s", text)
            return Response()
        case "entropy":
            data = {
                "now": str(millis(context.now)),
                "clock": str(millis(datetime.now(UTC))),
                "secure": f"{uuid.uuid4()} {secrets.token_hex(8)}",
                "casual": str(random.random()),
            }
            return Response(the_child(data), status=result(**data))
        case "fetch":
            url = context.config["origin"] + args["path"]
            got = context.fetch(url, method=args["method"], headers={"x-probe": "yes"}, body=text * number)
            status = result(status=got.status, reply=got.headers["x-reply"], bytes=len(got.body), start=got.text()[:20])
            return Response(status=status)
        case "bulk":
            children = []
            for item in context.read(CONFIG_MAP, label_selector={"matchLabels": {"bulk": "yes"}}):
                original = item["metadata"]["name"]
                copy = item | {"metadata": {"name": f"{name}-{original}"}}
                children.append(Child(copy, update="apply" if original == text else "merge"))
            return Response(children, status=result(count=len(children)))
        case "discover":
            major, minor, git_version = context.server_version()
            serves = context.serves(args["apiVersion"], args["kind"])
            has_pods = {"apiVersion": "v1", "kind": "Pod", "plural": "pods", "namespaced": True} in context.kinds()
            status = result(major=major, minor=minor, gitVersion=git_version, serves=serves, hasPods=has_pods)
            return Response(status=status)
        case "packed":
            paths = packed.paths()
            if text not in paths:
                return Response(status=result(paths=paths))
            return Response(status=result(paths=paths, bytes=len(packed.read_bytes(text)), text=packed.read_text(text)))
        case "secrets":
            password = context.password(f"{name}-password", [f"ConfigMap/{name}"])
            authority = context.authority(f"{name}-ca")
            certificate = context.certificate(f"{name}-tls", authority, [name, "127.0.0.1"])
            status = result(length=len(password.value), ca=authority.pem)
            return Response(
                [password.child, authority.child, certificate.child, *the_child({"text": text})], status=status
            )
        case "call":
            try:
                got = context.fetch(args["url"])
                status = result(status=got.status, body=got.text())
            except Retry as failure:
                status = result(error=failure.message)
            return Response([args["service"]] if "service" in args else None, status=status)
        case "library":
            return Response(status=result(**library(text, number)))
        case _:
            raise ValueError(text)


def finalize(probe: Object[Spec], context: Context) -> Response:
    if context.get(CONFIG_MAP, probe["metadata"]["namespace"], f"{probe['metadata']['name']}-hold"):
        raise Waiting("Held", context.phase)
    return Response([])


def plugin(config: Config) -> Plugin:
    group = config.get("group", "conformance.example.com")
    if "." not in group:
        raise Stalled("BadGroup", "a group needs a dot")

    additions = config.get("additions", False)
    rules = [Rule("self.case != 'forbidden'", "that case is forbidden")]

    def controller(kind: str) -> Controller:
        parent = CustomResource(f"{group}/v1", kind, spec=Spec, status=Status, spec_rules=rules)
        writes: list[Kind] = [replace(parent, verbs=["apply"])]
        if config.get("writes"):
            writes.append(replace(CONFIG_MAP, verbs=["merge", "create", "delete"]))
        return Controller(
            kind.lower(),
            parent,
            reconcile,
            label_selector={"matchExpressions": [{"key": "detached", "operator": "DoesNotExist"}]},
            children=[CONFIG_MAP, Kind("v1", "Secret"), Kind("v1", "Service")] if additions else [CONFIG_MAP],
            reads=[CONFIG_MAP],
            writes=writes,
        )

    controllers = [replace(controller("Probe"), finalize=finalize), controller("Plain")]
    origins = [config["origin"]] if "origin" in config else []
    probes = Plugin("conformance", "0.1.0", controllers, config=Config, http=origins, child_http=additions)
    return with_gadgets(probes, group) if config.get("webhooks") else probes
