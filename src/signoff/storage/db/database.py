"""What the store asks of a SQL dialect. Statements are written once, with `?` for parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

from signoff.errors import StorageError

P = ParamSpec("P")
T = TypeVar("T")
Row = tuple[Any, ...]

FREQUENT: set[str] = set()


def frequent(sql: str) -> str:
    """Mark a statement that every run makes, and whose plan suits any parameters, so that a dialect may prepare it."""
    FREQUENT.add(sql)
    return sql


class Tx(ABC):
    """A connection in use."""

    db: "Database"

    @abstractmethod
    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def count(self, sql: str, params: Sequence[Any] = ()) -> int:
        """Run a statement and say how many rows it changed."""

    def likely(self, sql: str, params: Sequence[Any]) -> bool:
        """Run a statement that nearly always changes a row, and say whether it did.

        A dialect may say yes without waiting, and start the whole transaction again if that proves wrong.
        """
        return self.count(sql, params) > 0

    @abstractmethod
    def run(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Run a statement. It may travel with the next one, so its error may surface there."""

    @abstractmethod
    def many(self, sql: str, params: Sequence[Sequence[Any]]) -> None:
        """`run` once for each set of parameters."""

    def announce(self, thread_id: str, graph: str) -> None:  # noqa: B027
        """Tell workers, as part of this transaction, that a thread is due. Workers that poll need no telling."""


class Database(ABC):
    """A database with signoff's tables. It is safe to share between threads."""

    ddl: ClassVar[dict[str, str]]
    """Fills the gaps in the migrations."""
    for_update: ClassVar[str]
    """Ends a SELECT whose rows nobody else may change until the transaction ends."""
    patience: ClassVar[float]
    """Seconds for which a run keeps trying a write that failed."""

    location: str
    """The path or URL, without a password."""
    durable: bool
    token: str
    """Starts the holder's name in every claim made through this object."""
    recent: dict[str, Any]
    """Where the last few runs of this process left their threads, by thread id."""
    shared_lock: Any = None
    """For a database that only this object can reach: the re-entrant lock that every use of it takes."""
    postponed: Callable[[], None] | None = None
    """A commit that waits until somebody else uses the database. It needs `shared_lock`."""
    changes = 0
    """How many transactions have been committed or postponed through this object, if it has a `shared_lock`."""
    closed = False
    skew = 0.0
    """Seconds added to the clock, for tests."""

    @abstractmethod
    def now(self) -> float:
        """The database's time, in seconds since the epoch."""

    @abstractmethod
    def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `work` outside a transaction: each statement stands alone."""

    @abstractmethod
    def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `work` in one transaction, which is on disk when this returns."""

    def write_later(self, thread_id: str, rows: int, work: Callable[..., object], *args: Any) -> bool:
        """Take on a write to one thread that cannot be refused, to be done before anybody looks. False declines it."""
        return False

    def read_thread(self, work: Callable[[Tx, str], T], thread_id: str) -> T:
        """`read`, for work that looks at this thread only."""
        return self.read(work, thread_id)

    @abstractmethod
    def is_set_up(self, tx: Tx) -> bool:
        """Whether `signoff_meta` exists."""

    def lock_schema(self, tx: Tx) -> None:  # noqa: B027
        """Keep other processes from migrating until this transaction ends, if the transaction itself does not."""

    @abstractmethod
    def lease(self) -> float | None:
        """Start showing that this process lives. Returns when a claim made now lapses unless renewed, if ever."""

    @abstractmethod
    def is_alive(self, token: str, lease_until: float | None) -> bool:
        """Whether a claim made by another process still stands."""

    @abstractmethod
    def close(self) -> None: ...

    def failure(self, error: BaseException) -> StorageError:
        return StorageError(
            f"The database {self.location} failed: {str(error).strip()}. Whatever was committed before is kept. "
            "Mend the cause and try again; invoke(None) or a worker carries on an unfinished run."
        )
