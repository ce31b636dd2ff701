"""Chat messages, as far as they can be known without importing LangChain."""

from typing import Any


def without_ids(update: Any) -> list[Any]:
    """The messages in an update that have no id. Before 1.9.2, langchain-core gives none to a new message."""
    items = update if isinstance(update, list) else [update]
    return [item for item in items if hasattr(type(item), "content_blocks") and item.id is None]
