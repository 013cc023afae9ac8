"""What a reconcile function returns or raises."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, ClassVar, Literal

from ._kind import Document, Verb, present, strings


class Problem(Exception):
    """Why a pass is not done. Raised, it leaves children and status as they are.

    The reason is one CamelCase word. The message shows in the parent's status, so keep secrets out of it.
    """

    outcome: ClassVar[Literal["waiting", "retry", "stalled"]] = "retry"

    def __init__(self, reason: str, message: str, *, requeue_after: timedelta | None = None) -> None:
        super().__init__(f"{reason}: {message}")
        self.reason = reason
        self.message = message
        self.requeue_after = requeue_after


class Waiting(Problem):
    """Not ready yet; the parent runs again on a change."""

    outcome = "waiting"


class Retry(Problem):
    """A passing failure; the parent runs again with back-off, unless `requeue_after` is given."""


class Stalled(Problem):
    """Only a person can fix it; the parent runs again on a change."""

    outcome = "stalled"


@dataclass(frozen=True)
class Rolling:
    """Children of one group change `max_unavailable` at a time, in the order of the response."""

    group: str
    max_unavailable: int = 1


@dataclass(frozen=True)
class Child:
    """A desired child, with how it is to be managed. Its namespace defaults to the parent's."""

    object: Mapping[str, Any]
    _: KW_ONLY
    update: Literal["apply", "recreate", "create-only", "merge", "keep"] = "apply"
    wave: int = 0
    """It is written once every child of a lower wave is healthy, and deleted before them."""
    retain: bool = False
    """It is never deleted, and a later parent of the same name takes it back."""
    yielded: Sequence[str] = ()
    """JSON pointers that are set at creation and then left to others, such as an autoscaler."""
    run_once: bool = False
    """A named Job or Pod runs once for each content. After it is cleaned up, `Context.children` has a stand-in."""
    during_teardown: bool = False
    """It may be created while the parent is being deleted, and the parent waits until it is healthy."""
    keep_nulls: bool = False
    """A `None` in a custom resource is stored as null, not dropped."""
    guards: Sequence[str] = ()
    """For a generated Secret: the children, as `KIND/NAME` or `KIND`, that would be of no use with a new one."""
    rolling: Rolling | None = None


def options_of(child: Child) -> Document:
    rolling = child.rolling
    options = {
        "runOnce": bool(child.run_once),
        "duringTeardown": bool(child.during_teardown),
        "keepNulls": bool(child.keep_nulls),
        "guards": strings("guards", child.guards),
        "rolling": rolling and {"group": rolling.group, "maxUnavailable": rolling.max_unavailable},
    }
    return {key: value for key, value in options.items() if value}


def keep(observed: Mapping[str, Any]) -> Child:
    """An observed child that stays as it is."""
    metadata = present(name=observed["metadata"]["name"], namespace=observed["metadata"].get("namespace"))
    return Child({"apiVersion": observed["apiVersion"], "kind": observed["kind"], "metadata": metadata}, update="keep")


def reference_to(target: Mapping[str, Any]) -> Document:
    """Names this object as the target of a `Write`, and never a later one of the same name."""
    identity = {key: target["metadata"].get(key) for key in ("namespace", "name", "uid")}
    return present(apiVersion=target["apiVersion"], kind=target["kind"], **identity)


@dataclass(frozen=True)
class Write:
    """A write that the controller declared in its `writes`."""

    verb: Verb
    body: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    target: Mapping[str, str] | None = None
    """From `reference_to`. Without it, the write goes to the parent."""
    subresource: str | None = None


@dataclass(frozen=True)
class Event:
    """A Kubernetes Event on the parent. One that the previous pass also returned is not sent again."""

    reason: str
    message: str
    _: KW_ONLY
    warning: bool = False


@dataclass(frozen=True)
class Response:
    """What a pass asks for. All of it is carried out whatever the outcome."""

    children: Iterable[Child | Mapping[str, Any]] | None = None
    """Every child that the parent should have; any other is deleted. None leaves them as they are."""
    _: KW_ONLY
    status: Mapping[str, Any] | None = None
    """Replaces the plugin's fields of the parent's status. None leaves them as they are."""
    writes: Sequence[Write] = ()
    events: Sequence[Event] = ()
    outcome: Problem | None = None
    """None means done."""
    requeue_after: timedelta | None = None


@dataclass(frozen=True)
class Output:
    """The response that the host gets."""

    outcome: Literal["done", "waiting", "retry", "stalled"]
    reason: str
    message: str
    children: list[Child] | None
    status: Mapping[str, Any] | None
    writes: list[Write]
    events: list[Event]
    requeue_after: timedelta | None

    def child(self, kind: str, name: str) -> Mapping[str, Any]:
        """The desired child of this kind and name."""
        return self._find(kind, name).object

    def options(self, kind: str, name: str) -> Document:
        """That child's options as the host gets them, such as `{"runOnce": True}`."""
        return options_of(self._find(kind, name))

    def _find(self, kind: str, name: str) -> Child:
        for child in self.children or ():
            if child.object["kind"] == kind and child.object["metadata"].get("name") == name:
                return child
        raise LookupError(f"no child {kind}/{name}; the outcome was {self.outcome} {self.reason} {self.message}")


def output_of(response: Response) -> Output:
    if not isinstance(response, Response):
        raise TypeError(f"a handler must return a Response, not {type(response).__name__}")
    problem, listed = response.outcome, response.children
    # An empty dict would read as "delete every child".
    if isinstance(listed, Mapping | str):
        raise TypeError(f"children must be a list, not {type(listed).__name__}")
    delays = (response.requeue_after, problem.requeue_after if problem else None)
    return Output(
        outcome=problem.outcome if problem else "done",
        reason=problem.reason if problem else "",
        message=str(problem.message) if problem else "",
        children=None if listed is None else [item if isinstance(item, Child) else Child(item) for item in listed],
        status=response.status,
        writes=list(response.writes),
        events=list(response.events),
        requeue_after=min((delay for delay in delays if delay is not None), default=None),
    )
