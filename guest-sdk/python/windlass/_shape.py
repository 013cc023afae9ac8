"""Webhooks see an object before the API server has checked it, so its type cannot be taken on trust."""

from collections.abc import Callable

from ._crd import CustomResource
from ._kind import Document, Kind
from ._response import Stalled

_TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


def checker(kind: Kind) -> Callable[[Document], None]:
    """Checks the spec's JSON types and required fields, if the plugin defines the kind."""
    schema = {}
    if isinstance(kind, CustomResource):
        schema = kind.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return lambda item: _check({"spec": item.get("spec")}, schema, "")


def _check(value: object, schema: object, path: str) -> None:
    if value is None or not isinstance(schema, dict) or schema.get("type") not in _TYPES:
        return
    if type(value) not in _TYPES[schema["type"]]:
        raise Stalled("InvalidObject", f"{path} must be of type {schema['type']}")
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, schema.get("items"), f"{path}[{index}]")
    elif isinstance(value, dict):
        properties, prefix = schema.get("properties", {}), f"{path}." if path else ""
        for key in schema.get("required", ()):
            field = properties.get(key, {})
            is_missing = key not in value or (value[key] is None and not field.get("nullable"))
            if is_missing and "default" not in field:
                raise Stalled("InvalidObject", f"{prefix}{key} is required")
        for key, item in value.items():
            _check(item, properties.get(key, schema.get("additionalProperties")), prefix + key)
