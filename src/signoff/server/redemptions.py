"""One-time links that were just used, so that the second half of a double click gets the same session."""

import threading
import time
from collections.abc import Callable

from signoff.inbox.users import digest

GRACE_SECONDS = 30


class Redemptions:
    """A browser drops the reply to the first click, with its cookie. Only the page that was clicked may ask again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[str, tuple[float, str]] = {}

    def redeem(self, link: str, page: str, open_session: Callable[[], str | None]) -> str | None:
        """The session for a link. `page` is the random text that its sign-in page carried, if any."""
        key = digest(f"{link}\0{page}")
        with self._lock:
            now = time.monotonic()
            self._sessions = {key: kept for key, kept in self._sessions.items() if kept[0] > now}
            if key in self._sessions:
                return self._sessions[key][1]
            if (session := open_session()) and page:
                self._sessions[key] = (now + GRACE_SECONDS, session)
            return session
