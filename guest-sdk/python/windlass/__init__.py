"""Write Windlass plugins: a plain function from a parent object to the children it should have.

The project's `plugin.py` defines `plugin`: a `Plugin`, or a function from the config to one.
"""

from ._context import Context, HttpResponse, Phase, RejectedWrite
from ._crd import READY_COLUMN, Column, CustomResource
from ._kind import Kind, LabelSelector, Object, ObjectMeta, Verb
from ._plugin import Controller, Plugin
from ._response import Child, Event, Problem, Response, Retry, Stalled, Waiting, Write, keep, reference_to

__all__ = [
    "READY_COLUMN",
    "Child",
    "Column",
    "Context",
    "Controller",
    "CustomResource",
    "Event",
    "HttpResponse",
    "Kind",
    "LabelSelector",
    "Object",
    "ObjectMeta",
    "Phase",
    "Plugin",
    "Problem",
    "RejectedWrite",
    "Response",
    "Retry",
    "Stalled",
    "Verb",
    "Waiting",
    "Write",
    "keep",
    "reference_to",
]
