"""The activity of the maintenance queue."""

from functools import partial

import structlog
from temporalio import activity

from perdure.activities.heartbeats import with_heartbeats
from perdure.activities.messages import Chore, Task
from perdure.engine.services import Services
from perdure.erasure import forgetting, retention

_log = structlog.get_logger()


class UpkeepActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn
    async def do_chore(self, chore: Chore) -> None:
        await with_heartbeats(partial(self._do, chore.task))

    def _do(self, task: Task) -> None:
        if task == "erase":
            _log.info("erased", erasures=len(forgetting.finish_erasures(self._services)))
        elif task == "expire":
            strays = forgetting.delete_strays(self._services)
            _log.info("deleted memories", expired=retention.delete_expired(self._services), strays=strays)
        else:
            _log.info("pruned", counts=str(retention.prune(self._services)))
