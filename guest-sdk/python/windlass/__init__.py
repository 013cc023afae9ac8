"""Write Windlass plugins: a plain function from a parent object to the children it should have.

The project's `plugin.py` defines `plugin`: a `Plugin`, or a function from the config to one.
"""

from . import packed
from ._context import Context, HttpResponse, Phase, RejectedWrite, ServedKind, ServerVersion
from ._conversion import Conversion, Converted
from ._crd import READY_COLUMN, Column, CustomResource, Rule
from ._kind import Kind, LabelSelector, Object, ObjectMeta, Verb
from ._plugin import Controller, Plugin
from ._response import Child, Event, Problem, Response, Retry, Rolling, Stalled, Waiting, Write, keep, reference_to
from ._secrets import Certificate, Password
from ._webhook import Admission, FieldError, Findings, User, Webhook

__all__ = [
    "READY_COLUMN",
    "Admission",
    "Certificate",
    "Child",
    "Column",
    "Context",
    "Controller",
    "Conversion",
    "Converted",
    "CustomResource",
    "Event",
    "FieldError",
    "Findings",
    "HttpResponse",
    "Kind",
    "LabelSelector",
    "Object",
    "ObjectMeta",
    "Password",
    "Phase",
    "Plugin",
    "Problem",
    "RejectedWrite",
    "Response",
    "Retry",
    "Rolling",
    "Rule",
    "ServedKind",
    "ServerVersion",
    "Stalled",
    "User",
    "Verb",
    "Waiting",
    "Webhook",
    "Write",
    "keep",
    "packed",
    "reference_to",
]
