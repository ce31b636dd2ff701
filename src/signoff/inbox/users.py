"""The server's users, with their keys, sessions and one-time links."""

from signoff.inbox.access import Access, reads, writes
from signoff.storage.tables import users
from signoff.storage.tables.users import KEY_PREFIX, LIFETIMES, Role, User, digest

__all__ = ["KEY_PREFIX", "LIFETIMES", "Role", "User", "Users", "digest"]


class Users(Access):
    everyone, guests, holder = reads(users.everyone), reads(users.guests), reads(users.holder)
    add, remove = writes(users.add), writes(users.remove)
    issue, open_session, revoke = writes(users.issue), writes(users.open_session), writes(users.revoke)
    csrf_secret = writes(users.csrf_secret)
