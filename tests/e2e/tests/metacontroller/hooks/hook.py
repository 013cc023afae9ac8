"""Serves `controllers.yaml`, as `hook.js` does. It runs in the sandbox, and as a real server."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Json = dict[str, Any]


def child(kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def flock(request: Json) -> Json:
    parent, maps = request["parent"], request["children"]["ConfigMap.v1"]
    name, spec = parent["metadata"]["name"], parent["spec"]
    if request["finalizing"]:
        farewell = maps.get(f"{parent['metadata']['namespace']}/farewell", {})
        return {"children": [child("ConfigMap", "farewell")], "finalized": "said" in farewell.get("data", {})}
    pod = {"containers": [{"name": "bird", "image": spec["image"], "resources": {"requests": {"cpu": "0.5"}}}]}
    data = {"text": spec["text"], "food": ",".join(request["related"]["Secret.v1"]), "zoo": os.environ["ZOO"]}
    children = [
        child("ConfigMap", name, data=data),
        child("Secret", name, stringData={"text": spec["text"]}),
        child("ServiceAccount", name, imagePullSecrets=[{"name": spec["text"]}]),
        *(child("Pod", f"{name}-{index}", spec=pod) for index in reversed(range(spec["count"]))),
    ]
    status = {"text": spec["text"], "song": spec.get("song"), "echo": parent.get("status", {}).get("song")}
    return {"children": children, "status": status, "resyncAfterSeconds": spec.get("resync", 0)}


def customize(_: Json) -> Json:
    rule = {"apiVersion": "v1", "resource": "secrets", "labelSelector": {"matchLabels": {"food": "yes"}}}
    return {"relatedResources": [rule]}


def tag(request: Json) -> Json:
    if request["finalizing"]:
        return {"labels": {"tagged": None}, "finalized": not request["attachments"]["ConfigMap.v1"]}
    attachment = child("ConfigMap", f"{request['object']['metadata']['name']}-tag")
    return {"labels": {"tagged": "yes"}, "attachments": [attachment]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = {"/flock": flock, "/customize": customize, "/tag": tag}[self.path](request)
        self.send_response(200 if self.headers["authorization"] == os.environ.get("AUTHORIZATION") else 401)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
if port_file := os.environ.get("PORT_FILE"):
    with open(port_file, "w") as file:
        file.write(str(server.server_port))
server.serve_forever()
