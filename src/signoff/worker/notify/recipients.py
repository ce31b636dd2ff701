"""Which of a URL's recipients have a notice. Apprise fails the whole URL if one fails, and a retry skips the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from typing import Any

from signoff.worker.notify import redaction

_reached: ContextVar[set[str]] = ContextVar("signoff_notify_reached")


def track(service: str, plugin: Any, url: str) -> None:
    """Take over the record that Apprise's `plugin` keeps of its deliveries, which lasts only for one call."""
    if service == "email":
        # A mail with copies fails if any one address is refused, though the others have it. So each gets its own.
        copied = sorted((plugin.cc | plugin.bcc) - {address for _, address in plugin.targets})
        plugin.targets += [(plugin.names.get(address, False), address) for address in copied]
        plugin.cc, plugin.bcc = set(), set()
    # Other services may know a recipient by its place in the URL, which says nothing about a corrected URL.
    scope = service if service == "email" else redaction.digest(url)

    def mark(key: object, per_message: bool) -> str:
        # A digest, since a key may be a token. The slot tells apart the pieces of a message that was split.
        return sha256(repr((scope, plugin._slot(key, per_message))).encode()).hexdigest()[:16]

    plugin.is_delivered = lambda key, per_message=False: mark(key, per_message) in _reached.get()
    plugin.mark_delivered = lambda key, per_message=False: _reached.get().add(mark(key, per_message))


@contextmanager
def skipping(reached: set[str]) -> Iterator[None]:
    """What is sent in this context skips the recipients in `reached`, and adds those that take it."""
    token = _reached.set(reached)
    try:
        yield
    finally:
        _reached.reset(token)
