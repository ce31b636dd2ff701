"""Events for a replayed reply, for code that reads its model through `astream_events()` and would get nothing else."""

from collections.abc import Sequence
from typing import Any

from signoff.engine.frames import Frame
from signoff.model.modules import loaded


def _handlers(callbacks: Any) -> Sequence[Any]:
    return getattr(callbacks, "handlers", callbacks) or ()


async def tell(frame: Frame, model: Any, prompt: Any, config: Any, messages: Sequence[Any]) -> None:
    """Only the code's own listeners hear of it. Those of the graph's caller did before the pause."""
    if (events := loaded("langchain_core.tracers.event_stream")) is None or not hasattr(model, "bind_tools"):
        return
    from langchain_core.callbacks import AsyncCallbackManager
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
    from langchain_core.runnables import ensure_config

    callbacks, inherited = (config := ensure_config(config)).get("callbacks"), _handlers(frame.env.callbacks)
    own = [
        h for h in _handlers(callbacks) if isinstance(h, events._AstreamEventsCallbackHandler) and h not in inherited
    ]
    if not (own and messages):
        return
    parent = getattr(callbacks, "parent_run_id", None)
    manager = AsyncCallbackManager(own, parent_run_id=parent, tags=config["tags"], metadata=config["metadata"])
    name, asked = config.get("run_name") or model.get_name(), model._convert_input(prompt).to_messages()
    (run,) = await manager.on_chat_model_start({}, [asked], name=name)
    for message in messages:
        chunk = (
            message if isinstance(message, AIMessageChunk) else AIMessageChunk(content=message.content, id=message.id)
        )
        await run.on_llm_new_token(chunk.text, chunk=ChatGenerationChunk(message=chunk))
    whole = messages[0] + list(messages[1:]) if len(messages) > 1 else messages[0]
    await run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=whole)]]))
