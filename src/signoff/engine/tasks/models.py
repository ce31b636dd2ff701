"""Wrapping LangChain's model classes, so that a resumed node gets back the replies that it had before it paused.

LangChain's own hook, the LLM cache, will not do: an application may have set one itself, a model may opt out of it,
and `stream()` never looks in it. Outside a graph with a checkpointer, the wrappers only pass the call on.
"""

import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from signoff.engine.frames import Frame, running
from signoff.engine.records import RepliesRecord
from signoff.engine.tasks.replies import ModelCall, Replies
from signoff.errors import GraphChanged, UnstorableValue
from signoff.model import keys
from signoff.model.values import as_json, leaves
from signoff.storage.encoding import codec

_BASES = {
    "langchain_core.language_models.chat_models": "BaseChatModel",
    "langchain_core.language_models.llms": "BaseLLM",
}
_in_model: ContextVar[bool] = ContextVar("signoff_in_model", default=False)


def _input_digest(frame: Frame) -> bytes:
    """Of the stored input of the nearest task whose graph stores any."""
    site = next(each.site for each in frame.outwards() if each.run.position.place.saves)
    head, view = site.head, site.node.view
    sent = next(task.input for task in head.tasks if task.number == site.number)
    read = [sent] if sent else [bytes(head.blobs.get(key, b"")) for key in view.keys or [view.single or ""]]
    return sha256(codec.pack(read)).digest()


def _recorded_replies(frame: Frame) -> Replies:
    recorded = frame.run.ledger.find(keys.inside(frame.scope, keys.REPLIES), RepliesRecord)
    is_retry = frame.run.thread.found.thread.status == "failed" or any(f.attempt.number > 1 for f in frame.outwards())
    return Replies(recorded, partial(_input_digest, frame), partial(_was_shown, frame) if is_retry else None)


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


def keep_replies(frame: Frame) -> None:
    """Stage the replies that code which is pausing has had."""
    if (replies := frame.attempt.replies) is not None:
        frame.run.ledger.record(keys.inside(frame.scope, keys.REPLIES), replies.record())


def _as_text(prompt: Any) -> str:
    """What a prompt says, without the ids that its messages get afresh each time."""
    if isinstance(prompt, list | tuple):
        return "\0".join(map(_as_text, prompt))
    if hasattr(prompt, "to_messages"):
        return _as_text(prompt.to_messages())
    return repr([prompt.type, prompt.content, getattr(prompt, "tool_calls", ())] if hasattr(prompt, "type") else prompt)


def _snapshot(prompt: Any) -> Any:
    return [_snapshot(part) if type(part) is list else part for part in prompt] if type(prompt) is list else prompt


class _Call:
    """A model call that the running code makes, with the reply from before its pause if there is one."""

    def __init__(self, method: str, model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._call: ModelCall | None = None
        self.replayed: Any = None
        # A model that calls another, or itself, is replayed as a whole.
        if _in_model.get() or (frame := running()) is None or not frame.run.journal.keeps:
            return
        prompt = args[0] if args else next((kwargs[k] for k in ("messages", "prompts", "input") if k in kwargs), None)
        method += "" if hasattr(model, "bind_tools") else " text"
        call = self._call = ModelCall(
            method, frame.attempt.stage, partial(_as_text, _snapshot(prompt)), threading.get_ident()
        )
        frame.attempt.model_replies(partial(_recorded_replies, frame)).begin(call)
        if call.body is not None:
            with suppress(GraphChanged):  # It holds a class that this process lacks, so the model is asked again.
                self.replayed = codec.loads(call.body, frame.run.blueprint.classes)

    @contextmanager
    def under_way(self) -> Iterator[None]:
        token = _in_model.set(True)
        try:
            yield
        finally:
            _in_model.reset(token)

    def keep(self, reply: Any) -> None:
        """A reply that cannot be stored is asked for again, and so is a question that it then changes."""
        if self._call is not None:
            with suppress(UnstorableValue):
                self._call.body = codec.dumps(reply)

    def keep_result(self, result: Any) -> Any:
        self.keep([[[getattr(g, "message", g.text), g.generation_info] for g in each] for each in result.generations])
        return result

    def result(self) -> Any:
        from langchain_core.outputs import ChatGeneration, Generation, LLMResult

        def generation(reply: Any, info: Any) -> Any:
            if isinstance(reply, str):
                return Generation(text=reply, generation_info=info)
            return ChatGeneration(message=reply, generation_info=info)

        return LLMResult(generations=[[generation(*pair) for pair in each] for each in self.replayed])


def _generate(real: Callable[..., Any]) -> Callable[..., Any]:
    def generate(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _Call("generate", model, args, kwargs)).replayed is not None:
            return call.result()
        with call.under_way():
            return call.keep_result(real(model, *args, **kwargs))

    return generate


def _agenerate(real: Callable[..., Any]) -> Callable[..., Any]:
    async def agenerate(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _Call("generate", model, args, kwargs)).replayed is not None:
            return call.result()
        with call.under_way():
            return call.keep_result(await real(model, *args, **kwargs))

    return agenerate


def _stream(real: Callable[..., Any]) -> Callable[..., Any]:
    def stream(model: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if (call := _Call("stream", model, args, kwargs)).replayed is not None:
            yield from call.replayed
            return
        chunks: list[Any] = []
        with closing(real(model, *args, **kwargs)) as source:
            while True:
                with call.under_way():
                    chunk = next(source, None)
                if chunk is None:
                    break
                chunks.append(chunk)
                try:
                    yield chunk
                except GeneratorExit:  # The code has read all that it wants, and will again.
                    break
        call.keep(chunks)

    return stream


def _astream(real: Callable[..., Any]) -> Callable[..., Any]:
    async def astream(model: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if (call := _Call("stream", model, args, kwargs)).replayed is not None:
            for chunk in call.replayed:
                yield chunk
            return
        chunks: list[Any] = []
        async with aclosing(real(model, *args, **kwargs)) as source:
            while True:
                with call.under_way():
                    chunk = await anext(source, None)
                if chunk is None:
                    break
                chunks.append(chunk)
                try:
                    yield chunk
                except GeneratorExit:
                    break
        call.keep(chunks)

    return astream


def _wrap(module: ModuleType) -> None:
    base = getattr(module, _BASES[module.__name__])
    for name, wrapper in {
        "generate": _generate,
        "agenerate": _agenerate,
        "stream": _stream,
        "astream": _astream,
    }.items():
        real = getattr(base, name)
        setattr(base, name, wraps(real)(wrapper(real)))


class _WrapOnImport:
    """Finds the modules of the base classes as usual, and wraps them once they are loaded: a node may import them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _BASES else None
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_wrap(module: ModuleType) -> None:
                load(module)
                _wrap(module)

            spec.loader.exec_module = load_and_wrap  # type: ignore[method-assign]
        return spec


@cache
def watch_models() -> None:
    """Wrap the base classes, now or when they are imported. Wrapping twice does no harm."""
    sys.meta_path.insert(0, _WrapOnImport())
    for name in _BASES.keys() & sys.modules.keys():
        __import__(name)  # Waits for a thread that is still importing it.
        _wrap(sys.modules[name])
