"""Keeping models' replies through crashes and retries too."""

from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.outputs import Generation


class ReplayCache(BaseCache):
    """Has a model's replies committed at once, so that a retry or a crash replays them as a pause does.

    Use `ChatModel(cache=ReplayCache())` or `set_llm_cache(ReplayCache())`. It holds nothing itself: replies are kept in
    the graph's checkpointer until their step ends, and are never shared between threads, tasks or rounds of a loop.
    """

    def lookup(self, prompt: str, llm_string: str) -> None:
        return None

    async def alookup(self, prompt: str, llm_string: str) -> None:
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """The reply is kept where it is replayed."""

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """The reply is kept where it is replayed."""

    def clear(self, **kwargs: Any) -> None:
        """There is nothing to clear: a reply belongs to its thread, and goes when its step ends."""
