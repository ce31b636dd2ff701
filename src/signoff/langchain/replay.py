"""Wrappers for LangChain's models and tools, so that a resumed node gets back the replies that it had before."""

import json
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from itertools import count, takewhile
from typing import Any

from signoff.engine import records
from signoff.engine.drivers import sync
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, running
from signoff.engine.questions.settling import check_not_past_a_no
from signoff.engine.records import RepliesRecord
from signoff.engine.tasks import restarts
from signoff.engine.tasks.parts import PASSED
from signoff.errors import GraphChanged, SignoffError, UnstorableValue
from signoff.langchain import listeners
from signoff.langchain.replies import TOOL, Replies, Request
from signoff.model import keys
from signoff.model.encoding import codec
from signoff.model.modules import loaded
from signoff.model.values import as_json, leaves
from signoff.storage.tables import threads

Method = Callable[..., Any]

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_in_model: ContextVar[bool] = ContextVar("signoff_in_model", default=False)
_in_tool: ContextVar[Any] = ContextVar("signoff_in_tool", default=None)


def _input_digest(frame: Frame) -> bytes:
    """Of the stored input of the nearest task whose graph stores any."""
    site = next(each.site for each in frame.outwards() if each.run.position.place.saves)
    head, view = site.head, site.node.view
    sent = next(task.input for task in head.tasks if task.number == site.number)
    read = [sent] if sent else [bytes(head.blobs.get(key, b"")) for key in view.keys or [view.single or ""]]
    return sha256(codec.pack(read)).digest()


def _texts(reply: Any) -> set[str]:
    """What a model has said or has asked a tool for."""
    if isinstance(reply, list):
        return set().union(*map(_texts, reply))
    if isinstance(reply, dict):
        return leaves(as_json([reply.get("content"), [call["args"] for call in reply.get("tool_calls", ())]]))
    return leaves(reply)


def _was_shown(frame: Frame, reply: bytes) -> bool:
    """Whether some of a reply is in a question. If this errs, the question is asked again or the retry fails again."""
    asked = frame.run.ledger.under(frame.scope)
    shown = leaves(as_json([codec.loads_plain(question.value) for question in asked]))
    said = _texts(codec.loads_plain(reply))
    return any(text in part or (len(part) > 1 and part in text) for text in said for part in shown)


def _as_text(prompt: Any) -> str:
    """What a prompt says, without the ids that its messages get afresh each time."""
    if isinstance(prompt, list | tuple):
        return "\0".join(map(_as_text, prompt))
    if hasattr(prompt, "to_messages"):
        return _as_text(prompt.to_messages())
    return repr([prompt.type, prompt.content, getattr(prompt, "tool_calls", ())] if hasattr(prompt, "type") else prompt)


def _snapshot(prompt: Any) -> Any:
    return [_snapshot(part) if type(part) is list else part for part in prompt] if type(prompt) is list else prompt


def _stored_replies(frame: Frame) -> Replies:
    find, key = partial(frame.run.ledger.find, kind=RepliesRecord), keys.inside(frame.scope, keys.REPLIES)
    committed: Any = takewhile(bool, (find(keys.counted(key, nth)) for nth in count()))
    replies = Replies(find(key), [*committed], partial(_input_digest, frame))
    if frame.run.thread.found.thread.status == "failed" or any(each.attempt.number > 1 for each in frame.outwards()):
        replies.drop_unless(partial(_was_shown, frame))
    return replies


def _canonical(value: Any) -> str:
    """Text that is the same in every process."""
    try:
        text = json.dumps(value, sort_keys=True, default=repr)
    except (TypeError, ValueError):
        text = repr(value)
    return _ADDRESS.sub("", text)


def _described(model: Any, prompt: Any, options: dict[str, Any]) -> tuple[str, str]:
    settings = [type(model).__qualname__, model.name, model._identifying_params, model._get_ls_params(), options]
    if hasattr(model, "_get_llm_string"):
        settings.append(model._get_llm_string())
    return _canonical(settings), _as_text(prompt)


_PROMPTS = ("messages", "prompts", "input")
_NO_SETTINGS = {*_PROMPTS, "config", "callbacks", "tags", "metadata", "run_name", "run_id", "run_manager", "stream"}


def _prompt_in(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else next((kwargs[k] for k in _PROMPTS if k in kwargs), None)


class _Call:
    """A call that the running code makes, with the reply from before its pause if there is one."""

    replayed: Any = None

    def __init__(self, frame: Frame, method: str, callee: Any, describe: Callable[[], tuple[str, str]]) -> None:
        self._frame, self._request = (
            frame,
            Request(method, frame.attempt.stage, callee, describe, threading.get_ident()),
        )
        self._replies: Replies = frame.attempt.keep_replies_in(partial(_stored_replies, frame))
        self._replies.begin(self._request)
        if self._request.body is not None:
            with suppress(GraphChanged):  # It holds a class that this process lacks, so the call is made again.
                self.replayed = codec.loads(self._request.body, frame.run.blueprint.classes)
        self._request.ended = self.replayed is not None

    def keep(self, reply: Any) -> None:
        """A reply that cannot be stored is asked for again, and so is a question that it then changes."""
        self._request.ended = True
        with suppress(UnstorableValue):
            self._request.body = codec.dumps(reply)


class _ModelCall(_Call):
    @classmethod
    def of(cls, method: str, model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> "_ModelCall | None":
        """None where nothing is kept. A model that calls another, or itself, is replayed as a whole."""
        if _in_model.get() or (frame := running()) is None or not frame.run.journal.keeps:
            return None
        options = {name: value for name, value in kwargs.items() if name not in _NO_SETTINGS and value is not None}
        options |= {"stop": args[1]} if method == "generate" and len(args) > 1 and args[1] else {}
        method += "" if hasattr(model, "bind_tools") else " text"
        return cls(frame, method, model, partial(_described, model, _snapshot(_prompt_in(args, kwargs)), options))

    @contextmanager
    def under_way(self) -> Iterator[None]:
        token = _in_model.set(True)
        try:
            yield
        except BaseException:
            self._request.ended = True
            raise
        finally:
            _in_model.reset(token)

    def keep_result(self, result: Any) -> None:
        self.keep([[[getattr(g, "message", g.text), g.generation_info] for g in each] for each in result.generations])

    def keep_part(self, chunks: list[Any]) -> None:
        """The code has read all that it wants of a stream, and will again, unless a pause has cut it short."""
        if not self._frame.pause.paused:
            self.keep(chunks)

    def result(self) -> Any:
        from langchain_core.outputs import ChatGeneration, Generation, LLMResult

        def generation(reply: Any, info: Any) -> Any:
            if isinstance(reply, str):
                return Generation(text=reply, generation_info=info)
            return ChatGeneration(message=reply, generation_info=info)

        return LLMResult(generations=[[generation(*pair) for pair in each] for each in self.replayed])

    async def announce(self, prompt: Any, config: Any, messages: Sequence[Any]) -> None:
        await listeners.tell(self._frame, self._request.callee, prompt, config, messages)

    @property
    def is_cached(self) -> bool:
        """Whether the model's cache is a `ReplayCache`, so that its reply is committed at once."""
        if (
            self._request.body is None
            or self._request.is_committed
            or (module := loaded("signoff.langchain.cache")) is None
        ):
            return False
        from langchain_core.globals import get_llm_cache

        own = self._request.callee.cache
        return isinstance(get_llm_cache() if own in (None, True) else own, module.ReplayCache)

    def _commit(self) -> Steps[None]:
        nth, record = self._replies.record_of(self._request)
        self._frame.run.ledger.record(keys.counted(keys.inside(self._frame.scope, keys.REPLIES), nth), record)
        yield self._frame.run.thread.commit()

    def commit(self) -> None:
        if self.is_cached:
            sync.drive(self._commit())

    async def acommit(self) -> None:
        if self.is_cached:
            from signoff.engine.drivers import aio

            await aio.drive(self._commit())


def generate(real: Method) -> Method:
    def wrapper(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _ModelCall.of("generate", model, args, kwargs)) is None:
            return real(model, *args, **kwargs)
        if call.replayed is not None:
            return call.result()
        with call.under_way():
            call.keep_result(result := real(model, *args, **kwargs))
        call.commit()
        return result

    return wrapper


def agenerate(real: Method) -> Method:
    async def wrapper(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _ModelCall.of("generate", model, args, kwargs)) is None:
            return await real(model, *args, **kwargs)
        if call.replayed is not None:
            config = {name: kwargs.get(name) for name in ("callbacks", "tags", "metadata", "run_name")}
            for prompt, ((reply, _), *_) in zip(_prompt_in(args, kwargs), call.replayed, strict=True):
                await call.announce(prompt, config, [reply])
            return call.result()
        with call.under_way():
            call.keep_result(result := await real(model, *args, **kwargs))
        await call.acommit()
        return result

    return wrapper


def _recorded(call: _ModelCall, source: Any) -> Iterator[Any]:
    chunks: list[Any] = []
    with closing(source):
        while True:
            with call.under_way():
                chunk = next(source, None)
            if chunk is None:
                break
            chunks.append(chunk)
            if _is_last_event(chunk):
                call.keep(chunks)
                call.commit()
            try:
                yield chunk
            except GeneratorExit:
                return call.keep_part(chunks)
    call.keep(chunks)
    call.commit()


async def _arecorded(call: _ModelCall, source: Any) -> AsyncIterator[Any]:
    chunks: list[Any] = []
    async with aclosing(source):
        while True:
            with call.under_way():
                chunk = await anext(source, None)
            if chunk is None:
                break
            chunks.append(chunk)
            if _is_last_event(chunk):
                call.keep(chunks)
                await call.acommit()
            try:
                yield chunk
            except GeneratorExit:
                call.keep_part(chunks)
                return
    call.keep(chunks)
    await call.acommit()


def _is_last_event(chunk: Any) -> bool:
    """A stream of events need not be read past it."""
    return isinstance(chunk, dict) and chunk.get("event") == "message-finish"


def _streaming(method: str, real: Method) -> Method:
    def wrapper(model: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        call = _ModelCall.of(method, model, args, kwargs)
        if call is None or call.replayed is None:
            source = real(model, *args, **kwargs)
            yield from source if call is None else _recorded(call, source)
            return
        for chunk in call.replayed:
            if method == "events":
                kwargs["stream"].dispatch(chunk)
            yield chunk

    return wrapper


def _astreaming(method: str, real: Method) -> Method:
    async def wrapper(model: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = _ModelCall.of(method, model, args, kwargs)
        if call is None or call.replayed is None:
            source = real(model, *args, **kwargs)
            async with aclosing(source if call is None else _arecorded(call, source)) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    yield chunk
            return
        if method == "stream":
            config = args[1] if len(args) > 1 else kwargs.get("config")
            await call.announce(_prompt_in(args, kwargs), config, call.replayed)
        for chunk in call.replayed:
            if method == "events":
                kwargs["stream"].dispatch(chunk)
            yield chunk

    return wrapper


stream, astream = partial(_streaming, "stream"), partial(_astreaming, "stream")
events, aevents = partial(_streaming, "events"), partial(_astreaming, "events")
"""For `model.stream_events(version="v3")`."""


class _ToolCall(_Call):
    """With its result it keeps what it did to its frame: the questions and calls that it passed, and its writes."""

    @classmethod
    def of(cls, tool: Any, input: Any) -> "_ToolCall | None":
        """None where nothing is kept, and for a call that is already being kept, as under a second patch."""
        if (frame := running()) is None or not frame.run.journal.keeps or _in_tool.get() == (frame, id(input)):
            return None
        shown = (
            tool._filter_injected_args(input)
            if isinstance(input, dict) and hasattr(tool, "_filter_injected_args")
            else input
        )
        text = _canonical(shown)
        return cls(frame, TOOL, tool, lambda: (tool.name, text))

    def result(self, call_id: str | None) -> Any:
        output, passed, writes = self.replayed
        for kind in passed:
            self._frame.attempt.next_segment(kind)
        self._frame.attempt.send(records.decode_writes(writes, self._frame.run.blueprint.classes))
        if call_id is not None and getattr(output, "type", None) == "tool":
            output.tool_call_id = call_id
        return output

    def confirm(self) -> Steps[None]:
        """Nothing acts before the steps that led to it are stored. A tool that had begun before may be what asks."""
        if self._frame.hidden:  # A tool node's call has waited already.
            return
        try:
            if self._frame.run.ledger.follows_yes and self._replies.is_new(self._request):
                yield from restarts.note_act(self._frame)
            yield from self._frame.run.thread.confirm()
        except SignoffError as error:
            self._frame.note_stop(error)
            raise

    @contextmanager
    def under_way(self, input: Any) -> Iterator[list[Any]]:
        """Put the tool's result in the list."""
        frame, output, outer = self._frame, list[Any](), PASSED.get()
        # A tool that had begun before the pause may be what asks. Schema 5 and LangGraph have no record of which had.
        may_be_new = frame.run.ledger.follows_decision and threads.settings_of(frame.run.thread.found.thread).get(
            "began"
        )
        if may_be_new and not frame.is_imported and self._replies.is_new(self._request):
            check_not_past_a_no(frame)
        passed: list[tuple[Any, str]] = []
        token, marked, sent = PASSED.set(passed), _in_tool.set((frame, id(input))), len(frame.attempt.sent)
        try:
            yield output
        finally:
            PASSED.reset(token)
            _in_tool.reset(marked)
            if outer is not None:
                outer += passed
        if not frame.pause.halted and frame.pause.stop is None:  # Otherwise it has caught a pause of its own.
            with suppress(UnstorableValue):
                writes = records.encode_writes(frame.run.blueprint.layout, frame.attempt.sent[sent:])
                self.keep([*output, [kind for attempt, kind in passed if attempt is frame.attempt], writes])


def run_tool(real: Method) -> Method:
    def wrapper(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _ToolCall.of(tool, tool_input)) is None:
            return real(tool, tool_input, *args, **kwargs)
        if call.replayed is not None:
            return call.result(kwargs.get("tool_call_id"))
        sync.drive(call.confirm())
        with call.under_way(tool_input) as output:
            output.append(real(tool, tool_input, *args, **kwargs))
        return output[0]

    return wrapper


def arun_tool(real: Method) -> Method:
    async def wrapper(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _ToolCall.of(tool, tool_input)) is None:
            return await real(tool, tool_input, *args, **kwargs)
        if call.replayed is not None:
            return call.result(kwargs.get("tool_call_id"))
        from signoff.engine.drivers import aio

        await aio.drive(call.confirm())
        with call.under_way(tool_input) as output:
            output.append(await real(tool, tool_input, *args, **kwargs))
        return output[0]

    return wrapper
