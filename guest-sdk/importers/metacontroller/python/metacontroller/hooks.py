"""One call of a hook, and the checks of its answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from windlass import Context, HttpResponse, Retry, Stalled

from .plan import Fields, Hook, HookName, Imported

Send = Callable[[Hook, bytes], HttpResponse]
Shape = dict[str, str]

_SHAPES: dict[str, Callable[[object], bool]] = {
    "an object": lambda value: isinstance(value, dict),
    "a number": lambda value: type(value) in (int, float),
    "true or false": lambda value: isinstance(value, bool),
    "a list of objects": lambda value: isinstance(value, list) and all(isinstance(v, dict | None) for v in value),
    "a map of strings": lambda value: (
        isinstance(value, dict) and all(isinstance(v, str | None) for v in value.values())
    ),
}


@dataclass(frozen=True)
class Pass:
    """What every step of a pass needs."""

    imported: Imported
    parent: Fields
    context: Context
    send: Send


def invalid(message: str) -> Stalled:
    return Stalled("InvalidHookResponse", message)


def call(send: Send, name: HookName, hook: Hook, request: Fields, shape: Shape) -> Fields:
    """The answer's fields that are in `shape`."""
    reply = send(hook, json.dumps(request).encode())
    if reply.status != 200:
        seconds = reply.headers.get("retry-after", "") if reply.status == 429 else ""
        delay = timedelta(seconds=int(seconds)) if seconds.isdecimal() else None
        message = f"the {name} hook answered {reply.status}: {reply.body.decode(errors='replace')[:512]}"
        raise Retry("HookFailed", message, requeue_after=delay or None)
    try:
        answer = json.loads(reply.body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise Retry("HookFailed", f"the {name} hook's answer is not a JSON object")
    known = {}
    for field, value in answer.items():
        wanted = shape.get(field)
        if not wanted and hook["strict"]:
            raise invalid(f"the {name} hook's answer has the unknown field {field}")
        if not wanted or value is None:
            continue
        if not _SHAPES[wanted](value):
            raise invalid(f"{field} in the {name} hook's answer must be {wanted}")
        known[field] = value
    return known
