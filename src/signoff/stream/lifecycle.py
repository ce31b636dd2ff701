"""Following subgraphs from their first task to the end of the task that called them."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, NotRequired, TypedDict

from signoff.errors import GraphDrained
from signoff.stream.base import ProtocolEvent, Scope, StreamTransformer
from signoff.stream.mux import StreamMux
from signoff.stream.run_stream import AsyncSubgraphRunStream, SubgraphRunStream
from signoff.stream.stream_channel import StreamChannel

SubgraphStatus = Literal["started", "completed", "failed", "interrupted", "drained"]
_End = tuple[Scope, SubgraphStatus, str | None]


class LifecyclePayload(TypedDict):
    event: SubgraphStatus
    namespace: list[str]
    graph_name: NotRequired[str]
    trigger_call_id: NotRequired[str]
    cause: NotRequired[dict[str, str]]
    error: NotRequired[str]


class _Task(NamedTuple):
    tool_call: str | None
    subgraphs: list[Scope]


def _status(error: BaseException | None, *, paused: bool) -> tuple[SubgraphStatus, str | None]:
    if error is None:
        return "interrupted" if paused else "completed", None
    return ("drained", None) if isinstance(error, GraphDrained) else ("failed", str(error))


def _tool_call_id(input: Any) -> str | None:
    """An agent sends each tool call to a task of its own, in a list or under a key."""
    if isinstance(input, list) and len(input) == 1:
        input = input[0]
    call = input.get("tool_call", input) if isinstance(input, dict) else None
    return call.get("id") if isinstance(call, dict) and call.get("type") == "tool_call" else None


class _TasksLifecycleBase(StreamTransformer):
    """LangChain's transformer of sub-agents extends this, which fixes the names of its members."""

    required_stream_modes = ("tasks",)
    supports_sync: ClassVar[bool] = True
    _native: ClassVar[bool] = True

    def __init__(self, scope: Scope = ()) -> None:
        super().__init__(scope)
        self._lc_by_ns: dict[Scope, str | None] = {}
        """The name of the agent that runs at each path."""
        self._pending_cause: dict[str, str] | None = None
        self._tool_call: str | None = None
        self._tasks: dict[tuple[Scope, str], _Task] = {}
        """Those under way, by path and id."""
        self._open: dict[Scope, None] = {}
        """The subgraphs under way, outermost first."""

    def _should_track(self, ns: Scope) -> bool:
        return len(ns) > len(self.scope)

    def _on_started(self, ns: Scope, graph_name: str | None, trigger_call_id: str | None) -> None:
        raise NotImplementedError

    def _on_terminal(self, ns: Scope, status: SubgraphStatus, error: str | None) -> None:
        raise NotImplementedError

    async def _aon_terminal(self, ns: Scope, status: SubgraphStatus, error: str | None) -> None:
        self._on_terminal(ns, status, error)

    def _record_identity(self, ns: Scope, task: dict[str, Any]) -> None:
        self._lc_by_ns.setdefault(ns, task.get("metadata", {}).get("lc_agent_name"))

    def _record_pending_tool_calls(self, task: dict[str, Any]) -> None:
        self._tool_call = _tool_call_id(task["input"])

    def _handle_task_start(self, ns: Scope, task: dict[str, Any]) -> None:
        self._tasks[ns, task["id"]] = _Task(self._tool_call, [])
        if not self._should_track(ns) or ns in self._open or ":" not in ns[-1]:
            return
        # A tool call adds to its task's part of the path, after a dot, and a `@task` adds a part.
        keys = [(ns[:depth], part.partition(":")[2].partition(".")[0]) for depth, part in enumerate(ns)]
        if key := next((key for key in reversed(keys) if key in self._tasks), None):
            caller, agent = self._tasks[key], self._lc_by_ns[ns]
            caller.subgraphs.append(ns)
            self._open[ns] = None
            call_id = agent and caller.tool_call
            self._pending_cause = {"type": "toolCall", "tool_call_id": call_id} if call_id else None
            self._on_started(ns, agent or ns[-1].partition(":")[0], key[1])

    def _pop_terminal_transitions(self, ns: Scope, task: dict[str, Any]) -> list[_End]:
        ended = self._tasks.pop((ns, task["id"]), _Task(None, [])).subgraphs
        for path in ended:
            del self._open[path]
        return [(path, *_status(task["error"], paused=bool(task["interrupts"]))) for path in ended]

    def _ended_by(self, event: ProtocolEvent) -> list[_End]:
        if event["method"] == "tasks":
            ns, task = tuple(event["params"]["namespace"]), event["params"]["data"]
            if "result" in task:
                return self._pop_terminal_transitions(ns, task)
            self._record_identity(ns, task)
            self._record_pending_tool_calls(task)
            self._handle_task_start(ns, task)
        return []

    def _ended_with_run(self, error: BaseException | None) -> Iterator[_End]:
        while self._open:
            yield (self._open.popitem()[0], *_status(error, paused=self._mux.pump.was_aborted))

    def process(self, event: ProtocolEvent) -> bool:
        for end in self._ended_by(event):
            self._on_terminal(*end)
        return event["method"] != "tasks"

    def finalize(self) -> None:
        self.fail(None)

    def fail(self, err: BaseException | None) -> None:
        for end in self._ended_with_run(err):
            self._on_terminal(*end)

    async def afinalize(self) -> None:
        await self.afail(None)

    async def afail(self, err: BaseException | None) -> None:
        for end in self._ended_with_run(err):
            await self._aon_terminal(*end)


class LifecycleTransformer(_TasksLifecycleBase):
    """`run.lifecycle`: the start and the end of each subgraph, however deep."""

    def init(self) -> dict[str, Any]:
        self._channel = StreamChannel[Any]("lifecycle")
        return {"lifecycle": self._channel}

    def _tell(self, status: SubgraphStatus, ns: Scope, **more: Any) -> None:
        known = {key: value for key, value in more.items() if value is not None}
        self._channel.push({"event": status, "namespace": list(ns), **known})

    def _on_started(self, ns: Scope, graph_name: str | None, trigger_call_id: str | None) -> None:
        self._tell("started", ns, graph_name=graph_name, trigger_call_id=trigger_call_id, cause=self._pending_cause)

    def _on_terminal(self, ns: Scope, status: SubgraphStatus, error: str | None) -> None:
        self._tell(status, ns, error=error)


class SubgraphTransformer(_TasksLifecycleBase):
    """`run.subgraphs`: a stream for each graph that this one calls."""

    def init(self) -> dict[str, Any]:
        self._channel = StreamChannel[Any]()
        self._children: dict[Scope, SubgraphRunStream | AsyncSubgraphRunStream] = {}
        return {"subgraphs": self._channel}

    def _should_track(self, ns: Scope) -> bool:
        return len(ns) == len(self.scope) + 1

    def _on_started(self, ns: Scope, graph_name: str | None, trigger_call_id: str | None) -> None:
        kind = AsyncSubgraphRunStream if self._mux.is_async else SubgraphRunStream
        self._children[ns] = kind(
            self._mux._make_child(ns), path=ns, graph_name=graph_name, trigger_call_id=trigger_call_id
        )
        self._channel.push(self._children[ns])

    def _ending(self, ns: Scope, status: SubgraphStatus, error: str | None) -> StreamMux:
        child = self._children.pop(ns)
        child.status, child.error = status, error
        return child._mux

    def _on_terminal(self, ns: Scope, status: SubgraphStatus, error: str | None) -> None:
        mux = self._ending(ns, status, error)
        mux.close() if error is None else mux.fail(RuntimeError(error))

    async def _aon_terminal(self, ns: Scope, status: SubgraphStatus, error: str | None) -> None:
        mux = self._ending(ns, status, error)
        await (mux.aclose() if error is None else mux.afail(RuntimeError(error)))

    def _mux_for(self, event: ProtocolEvent) -> StreamMux | None:
        child = self._children.get(tuple(event["params"]["namespace"][: len(self.scope) + 1]))
        return None if child is None or child._mux._events._closed else child._mux

    def process(self, event: ProtocolEvent) -> bool:
        keep = super().process(event)
        if mux := self._mux_for(event):
            mux.push(event)
            mux.observe(event)
        return keep

    async def aprocess(self, event: ProtocolEvent) -> bool:
        for end in self._ended_by(event):
            await self._aon_terminal(*end)
        if mux := self._mux_for(event):
            await mux.apush(event)
            mux.observe(event)
        return event["method"] != "tasks"
