"""The server's users and their secrets. A secret is shown once, and only its digest is stored."""

import hashlib
import json
import secrets
from typing import Literal, NamedTuple

from signoff.errors import SignoffError
from signoff.model.people import Actor
from signoff.storage.db.database import Row, Tx
from signoff.storage.db.schema import get_meta

Role = Literal["approver", "operator", "requester"]
Kind = Literal["key", "session", "link"]

KEY_PREFIX = "signoff_"
LIFETIMES: dict[Kind, float | None] = {"key": None, "session": 14 * 86_400, "link": 3_600}
_COLUMNS = "name, role, memberships, created_at"


class User(NamedTuple):
    name: str
    role: Role
    groups: tuple[str, ...] = ()
    created_at: float = 0.0

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.groups, is_operator=self.role == "operator", only_asks=self.role == "requester")


def digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _as_user(row: Row) -> User:
    name, role, groups, created_at = row
    return User(name, role, tuple(json.loads(groups)), created_at)


def issue(tx: Tx, kind: Kind, user: User) -> str:
    """Make a secret that stands for `user`."""
    now, lifetime = tx.db.now(), LIFETIMES[kind]
    secret = (KEY_PREFIX if kind == "key" else "") + secrets.token_hex(32)
    expires_at = None if lifetime is None else now + lifetime
    tx.run("DELETE FROM signoff_credentials WHERE expires_at <= ?", (now,))
    if not tx.count(
        "INSERT INTO signoff_credentials VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (digest(secret), kind, user.name, user.role, json.dumps(user.groups), now, expires_at),
    ):
        raise SignoffError(
            f"There is already a user called {user.name!r}, who keeps their key. "
            "For a new key, role or groups, remove the user and add them again."
        )
    return secret


def add(tx: Tx, user: User) -> str:
    """Add a user and return their key. Sessions that a one-time link opened under that name end."""
    key = issue(tx, "key", user)
    tx.run("DELETE FROM signoff_credentials WHERE name = ? AND kind <> 'key'", (user.name,))
    return key


def remove(tx: Tx, name: str) -> None:
    """Remove a user or a guest, with their key, links and sessions."""
    # Sessions go last: the first statement waits for a sign-in in flight, whose session the second then sees.
    removed = tx.count("DELETE FROM signoff_credentials WHERE name = ? AND kind <> 'session'", (name,))
    if not removed + tx.count("DELETE FROM signoff_credentials WHERE name = ?", (name,)):
        raise SignoffError(f"There is no user called {name!r}. Nothing was changed. `signoff users list` names them.")


def everyone(tx: Tx) -> list[User]:
    return sorted(map(_as_user, tx.rows(f"SELECT {_COLUMNS} FROM signoff_credentials WHERE kind = 'key'")))


def guests(tx: Tx) -> list[User]:
    """Those who have no key, and yet a one-time link or the session that it opened."""
    rows = tx.rows(
        f"SELECT {_COLUMNS} FROM signoff_credentials WHERE expires_at > ? AND name NOT IN"
        " (SELECT name FROM signoff_credentials WHERE kind = 'key') ORDER BY created_at DESC",
        (tx.db.now(),),
    )
    return sorted({user.name: user for user in map(_as_user, rows)}.values())


def holder(tx: Tx, kind: Kind, secret: str, *, lock: bool = False) -> User | None:
    """Whom a secret stands for, unless it is unknown or has run out."""
    rows = tx.rows(
        f"SELECT {_COLUMNS} FROM signoff_credentials WHERE digest = ? AND kind = ?"
        f" AND (expires_at IS NULL OR expires_at > ?){tx.db.for_update if lock else ''}",
        (digest(secret), kind, tx.db.now()),
    )
    return _as_user(rows[0]) if rows else None


def open_session(tx: Tx, kind: Kind, secret: str) -> str | None:
    """Trade a key, or use up a link, for a session's secret."""
    if (user := holder(tx, kind, secret, lock=True)) is None:
        return None
    if kind == "link":
        revoke(tx, kind, secret)
    return issue(tx, "session", user)


def revoke(tx: Tx, kind: Kind, secret: str) -> None:
    tx.run("DELETE FROM signoff_credentials WHERE digest = ? AND kind = ?", (digest(secret), kind))


def csrf_secret(tx: Tx) -> str:
    """What every server on this database signs its forms with."""
    tx.run("INSERT INTO signoff_meta VALUES ('csrf', ?) ON CONFLICT DO NOTHING", (secrets.token_hex(32),))
    return str(get_meta(tx, "csrf"))
