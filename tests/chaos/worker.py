"""`perdure worker`, with crash points that can be armed while it runs, and with guards that can be turned off."""

import os
import signal
import sys
from pathlib import Path

from perdure.cli.main import main


def arm(*_):
    os.environ["PERDURE_CRASH_AT"] = Path(os.environ["CHAOS_POINT_FILE"]).read_text()


def turn_off(guard):
    from perdure.budget import reservations
    from perdure.store import journal

    if guard == "journal":
        # It is still written, and still gives a step its past. No step finds its own result there.
        since = journal.since
        journal.get = lambda connection, key: None
        journal.since = lambda *where: [step for step in since(*where) if step.key.turn == where[-1]]
    elif guard == "reservation":
        # What has been spent still stops a call. What other calls have reserved no longer does.
        has_room = reservations._has_room
        reservations._has_room = lambda *arguments: has_room(*arguments) or True
    elif guard == "approval":
        from perdure.tools.functions import Tool

        Tool.is_repeatable = True


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, arm)
    turn_off(os.environ["CHAOS_WITHOUT"])
    sys.argv = ["perdure", "worker"]
    main()
