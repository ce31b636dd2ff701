"""What running code can ask for without taking a parameter."""

from typing import TYPE_CHECKING, cast

from signoff.engine.frames import current, running
from signoff.langchain.config import config_around, config_of
from signoff.model.config import CONFIG_KEY_RUNTIME
from signoff.model.runtime import StreamWriter

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from signoff.store.base import BaseStore

__all__ = ["get_config", "get_store", "get_stream_writer"]


def _outside_a_graph() -> "RunnableConfig | None":
    """The config of the LangChain tool or runnable that is running, if no graph is."""
    return config_around() if running() is None else None


def get_config() -> "RunnableConfig":
    """The calling node's config; outside a graph, that of the calling tool or runnable."""
    if (config := _outside_a_graph()) is not None:
        return config
    return cast("RunnableConfig", config_of(current("get_config()")))


def get_store() -> "BaseStore":
    """The store that the graph was compiled with; None if there is none."""
    if runtime := (_outside_a_graph() or {}).get("configurable", {}).get(CONFIG_KEY_RUNTIME):
        return cast("BaseStore", runtime.store)
    return cast("BaseStore", current("get_store()").run.settings.store)


def get_stream_writer() -> StreamWriter:
    """A function that sends its argument to the `custom` stream."""
    return current("get_stream_writer()").write
