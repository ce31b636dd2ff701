"""Waiting for questions to close. However many callers wait, one thread looks, with one read at a time."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress

from signoff.errors import StorageError
from signoff.storage import requests
from signoff.storage.db.database import Database

_POLL_SECONDS = 0.1


class Lookout:
    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._waiting: dict[Future[None], str] = {}
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, question_id: str) -> Iterator[Future[None]]:
        """Gives a future that is done once the question is closed, past its deadline or gone."""
        closed: Future[None] = Future()
        with self._lock:
            self._waiting[closed] = question_id
            if self._thread is None or not self._thread.is_alive():  # No thread crosses a fork.
                self._thread = threading.Thread(target=self._look, name="signoff-lookout", daemon=True)
                self._thread.start()
        try:
            yield closed
        finally:
            with self._lock:
                del self._waiting[closed]

    def _look(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not (waiting := dict(self._waiting)):
                    self._thread = None
                    return
            try:
                still_open = self._db.read(requests.still_open, [*{*waiting.values()}])
            except StorageError:
                if not self._db.closed:
                    continue  # A wait outlasts a database that is away.
                still_open = set()
            for closed in (each for each, question_id in waiting.items() if question_id not in still_open):
                with suppress(InvalidStateError):
                    closed.set_result(None)
