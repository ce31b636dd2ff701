"""A compiled graph as a LangChain runnable, which brings `batch`, `astream_events`, `|` and the rest."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any, cast

from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import BaseModel, ConfigDict, RootModel, create_model

from signoff.graph.schemas import Managed, hints_of, unwrapped


def _model(schema: Any, name: str) -> type[BaseModel]:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema
    if not (hints := hints_of(schema)):
        return create_model(name, __base__=RootModel[Any])
    fields: dict[str, Any] = {}
    for key, annotated in hints.items():
        hint, notes = unwrapped(annotated)
        if not any(isinstance(note, Managed) for note in notes):
            optional = key in getattr(schema, "__optional_keys__", ()) or key in vars(schema)
            fields[key] = (hint, vars(schema).get(key) if optional else ...)
    return create_model(
        getattr(schema, "__name__", name), __config__=ConfigDict(arbitrary_types_allowed=True), **fields
    )


class GraphRunnable(Runnable[Any, Any]):
    def __init__(self, graph: Any) -> None:
        self._graph, self.name = graph, graph.name

    @property
    def InputType(self) -> Any:
        return self._graph.builder.input_schema if self._graph.builder else Any

    @property
    def OutputType(self) -> Any:
        return self._graph.builder.output_schema if self._graph.builder else Any

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._graph.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._graph.ainvoke(input, config, **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return cast("Iterator[Any]", self._graph.stream(input, config, **kwargs))

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return cast("AsyncIterator[Any]", self._graph.astream(input, config, **kwargs))

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return _model(self._graph.builder and self._graph.builder.input_schema, self.get_name("Input"))

    def get_output_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return _model(self._graph.builder and self._graph.builder.output_schema, self.get_name("Output"))

    def get_state_jsonschema(self) -> dict[str, Any]:
        schema = self._graph.builder and self._graph.builder.state_schema
        return _model(schema, self.get_name("State")).model_json_schema()

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        schema = self._graph.blueprint.context_schema
        return None if schema is None else _model(schema, self.get_name("Context")).model_json_schema()
