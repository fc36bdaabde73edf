"""The activity of the maintenance queue."""

from typing import Literal

import structlog

from perdure.activities.hosting import Activities, hosted
from perdure.core.model import Frozen
from perdure.erasure import forgetting, retention

Task = Literal["erase", "expire", "prune"]


class Chore(Frozen):
    task: Task


_log = structlog.get_logger()


class Chores(Activities):
    @hosted
    def do_chore(self, chore: Chore) -> None:
        if chore.task == "erase":
            _log.info("erased", erasures=len(forgetting.finish_erasures(self.services)))
        elif chore.task == "expire":
            strays = forgetting.delete_strays(self.services)
            _log.info("deleted memories", expired=retention.delete_expired(self.services), strays=strays)
        else:
            _log.info("pruned", counts=str(retention.prune(self.services)))
