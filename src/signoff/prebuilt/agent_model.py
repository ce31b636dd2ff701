"""An agent's model: choosing it, binding its tools, and putting the prompt before it."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda, RunnableSequence
from langchain_core.utils.function_calling import convert_to_openai_tool

from signoff.engine.frames import current
from signoff.engine.tasks.injection import provide
from signoff.graph.callables import as_work
from signoff.prebuilt.tool_history import messages_of

Prompt = SystemMessage | str | Callable[[Any], Any] | Runnable[Any, Any] | None


def prompt_runnable(prompt: Prompt) -> Runnable[Any, Any]:
    """From the state to the model's input."""
    if isinstance(prompt, Runnable):
        return prompt
    if isinstance(prompt, str | SystemMessage | None):
        lead = [] if prompt is None else [SystemMessage(prompt) if isinstance(prompt, str) else prompt]
        return RunnableLambda(lambda state: [*lead, *messages_of(state)], name="Prompt")
    if not callable(prompt):
        raise ValueError(f"prompt takes a string, a SystemMessage, a function or a runnable, not {prompt!r:.100}.")
    return RunnableLambda(_as_a_node(prompt), name="Prompt")


def _as_a_node(prompt: Callable[..., Any]) -> Callable[..., Any]:
    """A prompt function takes `config`, `store` and `runtime` as a node does."""
    work = as_work("prompt", prompt)

    def given() -> dict[str, Any]:
        return {name: provide(current("A prompt"), what) for name, what, position in work.wants if position}

    async def awaited(state: Any) -> Any:
        return await prompt(state, **given())

    return awaited if work.async_only else lambda state: prompt(state, **given())


def from_name(name: str) -> Any:
    try:
        chat_models = import_module("langchain.chat_models")
    except ImportError as error:
        raise ImportError(
            f"A model given by name, as {name!r} is, needs `pip install langchain`. Or pass a chat model object."
        ) from error
    return chat_models.init_chat_model(name)


def _core(model: Any) -> Any:
    """The step of a chain that is the model, perhaps with bound arguments."""
    if isinstance(model, RunnableSequence):
        return next((step for step in model.steps if hasattr(step, "bind_tools")), model)
    return model


def _bound_names(bound: Sequence[Any]) -> set[str | None]:
    """The names of tools in a provider's format."""
    specs = [spec if isinstance(spec, Mapping) else convert_to_openai_tool(spec) for spec in bound]
    specs = [inner for spec in specs for inner in spec.get("function_declarations") or [spec]]
    return {(spec.get("function") or spec.get("toolSpec") or spec).get("name") for spec in specs}


def has_tools(model: Any, tools: Sequence[Any]) -> bool:
    """Whether the user has bound tools to the model. Those must include these."""
    core = _core(model)
    if not (isinstance(core, RunnableBinding) and "tools" in core.kwargs):
        return False
    if missing := {tool.name for tool in tools} - _bound_names(core.kwargs["tools"]):
        raise ValueError(
            f"The tools in model.bind_tools() and those passed to create_react_agent must match, and the model "
            f"lacks {sorted(missing)}. Bind them too, or pass a model without tools."
        )
    return True


def with_tools(model: Any, tools: Sequence[Any], built_in: Sequence[Any]) -> Any:
    """Bind the tools, unless the user has. `built_in` are those that the provider runs itself."""
    if has_tools(model, tools) or not (tools or built_in):
        return model
    core = _core(model)
    if not hasattr(core, "bind_tools"):
        raise TypeError(f"An agent with tools needs a chat model that has bind_tools(), not {model!r:.100}.")
    bound = core.bind_tools([*tools, *built_in])
    return bound if core is model else RunnableSequence(*(bound if step is core else step for step in model.steps))


def structured(model: Any, schema: Any) -> Runnable[Any, Any]:
    """The bare chat model, without its tools, set to answer in a schema."""
    core = _core(model)
    bare: Any = core.bound if isinstance(core, RunnableBinding) else core
    answering: Runnable[Any, Any] = bare.with_structured_output(schema)
    return answering
