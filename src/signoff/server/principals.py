"""Who is calling: a signed-in person, or one whom a sign-in proxy names."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from ipaddress import ip_address, ip_network

from fastapi import Request

from signoff.inbox.users import ROLES, Role, User
from signoff.model.people import Actor, names
from signoff.server.problems import Problem


@dataclass(frozen=True)
class Principal:
    """Somebody who is signed in. An operator also starts runs and reads threads, and a requester only asks.

    `needs_csrf` is for credentials that a browser sends by itself, such as a cookie: a request that changes
    something must then carry the CSRF token. Turn it off for a token that the client puts in a header.
    """

    name: str
    groups: Sequence[str] = ()
    role: Role = "approver"
    _: KW_ONLY
    needs_csrf: bool = True

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise ValueError(f"role takes {' or '.join(map(repr, ROLES))}, not {self.role!r}.")
        actor = Actor(self.name, self.groups)
        object.__setattr__(self, "name", actor.name)
        object.__setattr__(self, "groups", actor.groups)

    @property
    def actor(self) -> Actor:
        return User(self.name, self.role, tuple(self.groups)).actor

    @property
    def is_operator(self) -> bool:
        return self.role == "operator"


@dataclass(frozen=True)
class Proxy:
    """A sign-in proxy whose headers are believed, when the request comes from one of its `addresses`.

    The groups' header is a list with commas. Members of `operator_group` are operators.
    """

    user_header: str
    groups_header: str | None = None
    operator_group: str | None = None
    addresses: Sequence[str] = ("127.0.0.1", "::1")

    def __post_init__(self) -> None:
        if self.operator_group is not None and self.groups_header is None:
            raise ValueError("An operator group needs the header that lists a user's groups. Name that header too.")
        networks = [str(ip_network(address)) for address in names(self.addresses, "A proxy's address")]
        object.__setattr__(self, "addresses", tuple(networks))


def vouched_for(proxy: Proxy, request: Request) -> Principal | None:
    """The person whom the proxy names, if it is the proxy that calls."""
    users = request.headers.getlist(proxy.user_header)
    if not any(users) or not _comes_from(proxy, request):
        return None
    lists = request.headers.getlist(proxy.groups_header) if proxy.groups_header else []
    try:
        if len(users) > 1 or len(lists) > 1:
            raise ValueError("One was sent twice, so the proxy may be passing on the client's own.")
        # Starlette reads headers as Latin-1, and proxies write UTF-8.
        name, listed = (text.encode("latin-1").decode() for text in (users[0], "".join(lists)))
        groups = [group.strip() for group in listed.split(",") if group.strip()]
        return Principal(name, groups, "operator" if proxy.operator_group in groups else "approver")
    except ValueError as error:
        raise Problem(401, "NotSignedIn", f"The sign-in proxy's headers cannot be used: {error}") from None


def _comes_from(proxy: Proxy, request: Request) -> bool:
    try:
        peer = ip_address(request.client.host if request.client else "")
    except ValueError:
        return False
    return any(peer in ip_network(network) for network in proxy.addresses)
