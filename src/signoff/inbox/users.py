"""The server's users, with their keys, sessions and one-time links."""

import threading
import time
import unicodedata
from typing import get_args

from signoff.checkpoint.base import BaseCheckpointSaver
from signoff.inbox.access import Access, reads, writes
from signoff.storage.tables import users
from signoff.storage.tables.users import KEY_PREFIX, LIFETIMES, Kind, Role, User, digest

__all__ = ["KEY_PREFIX", "LIFETIMES", "ROLES", "Role", "User", "Users", "digest", "tidy"]

ROLES: tuple[Role, ...] = get_args(Role)
_SECOND_CLICK_SECONDS = 30


def tidy(secret: str) -> str:
    """A secret as it was issued, from one as it was typed or pasted."""
    return "".join(unicodedata.normalize("NFKC", secret[:500]).split()).lower()


class Users(Access):
    """A secret stands for its user, so these methods take no actor. Whoever can open the database manages users."""

    everyone, guests, holder = reads(users.everyone), reads(users.guests), reads(users.holder)
    add, remove, issue, revoke = writes(users.add), writes(users.remove), writes(users.issue), writes(users.revoke)
    csrf_secret = writes(users.csrf_secret)

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        super().__init__(saver)
        self._lock = threading.Lock()
        self._just_opened: dict[str, tuple[float, str]] = {}

    def open_session(self, kind: Kind, secret: str, page: str = "") -> str | None:
        """Trade a key, or use up a link, for a session's secret. `page` is the random text of a link's sign-in page.

        A browser drops the reply to the first half of a double click, so that page gets the same session again.
        """
        if kind != "link" or not page:
            return self._db.write(users.open_session, kind, secret)
        with self._lock:
            key, now = digest(f"{secret}\0{page}"), time.monotonic()
            self._just_opened = {key: kept for key, kept in self._just_opened.items() if kept[0] > now}
            if key in self._just_opened:
                return self._just_opened[key][1]
            if session := self._db.write(users.open_session, kind, secret):
                self._just_opened[key] = (now + _SECOND_CLICK_SECONDS, session)
            return session
