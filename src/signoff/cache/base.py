"""What a node's `CachePolicy` needs of a cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

__all__ = ["BaseCache"]

Space = tuple[str, ...]


class BaseCache(ABC):
    """The type of signoff's caches. It is not for subclassing."""

    @abstractmethod
    def get(self, space: Space, key: str) -> bytes | None: ...

    @abstractmethod
    def set(self, space: Space, key: str, value: bytes, ttl: float | None) -> None: ...

    @abstractmethod
    def clear(self, namespaces: Sequence[Space] | None = None) -> None:
        """Forget everything, or what some nodes have left."""
