"""Keeps this process's reservations alive, from a thread of its own so that a busy event loop cannot let them lapse."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import update

from perdure.budget.reservations import OPEN
from perdure.core.errors import UnavailableError
from perdure.store.database import Database
from perdure.store.tables import attempts

LEASE_SECONDS = 5.0


class Leases:
    def __init__(self, database: Database, seconds: float = LEASE_SECONDS) -> None:
        self.seconds = seconds
        self._database = database
        self._held = Counter[str]()
        self._lock = threading.Lock()
        self._renewing = False

    @contextmanager
    def keep(self, attempt_id: str) -> Iterator[None]:
        with self._lock:
            self._held[attempt_id] += 1
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew, name="leases", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._held[attempt_id] -= 1
                if not self._held[attempt_id]:
                    del self._held[attempt_id]

    def _renew(self) -> None:
        while True:
            time.sleep(self.seconds / 5)
            with self._lock:
                held = list(self._held)
                if not held:
                    self._renewing = False
                    return
            # A lease that cannot be renewed lapses, and a lapsed lease counts as spent: no cap is at risk.
            with suppress(UnavailableError), self._database.write(urgent=True) as connection:
                ours = update(attempts).where(attempts.c.id.in_(held), attempts.c.state.in_(OPEN))
                connection.execute(ours.values(lease_until=time.time() + self.seconds))
