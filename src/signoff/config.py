"""What running code can ask for without taking a parameter."""

from typing import TYPE_CHECKING, cast

from signoff.engine.frames import current
from signoff.engine.tasks.injection import config_of
from signoff.model.runtime import StreamWriter

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from signoff.store.base import BaseStore

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> "RunnableConfig":
    return cast("RunnableConfig", config_of(current("get_config()")))


def get_store() -> "BaseStore":
    """The store that the graph was compiled with; None if there is none."""
    return cast("BaseStore", current("get_store()").run.settings.store)


def get_stream_writer() -> StreamWriter:
    """A function that sends its argument to the `custom` stream."""
    return current("get_stream_writer()").write
