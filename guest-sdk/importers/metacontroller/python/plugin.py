"""Runs imported Metacontroller controllers, with a packed Python hook."""

import json
import os
from typing import NotRequired, TypedDict

from windlass import Plugin, packed

from metacontroller import controllers, libraries, script, standard_library

__all__ = ["libraries", "plugin", "standard_library"]


class Config(TypedDict):
    env: NotRequired[dict[str, str]]


def plugin(config: Config) -> Plugin:
    plan = json.loads(packed.read_text("plan.json"))
    os.environ.update(config.get("env", {}))
    sources = {path.removeprefix("hook/"): packed.read_bytes(path) for path in packed.paths() if path != "plan.json"}
    send = script.load(plan["script"], sources)
    imported = [controllers.controller_of(one, send) for one in plan["controllers"]]
    return Plugin(plan["name"], "imported", imported, config=Config)
