"""Runs a stdio server, and ends it and its children once the worker is gone, even if the worker was killed.

A server should exit when its input closes. One that is busy or stuck does not, and a dead worker can send no signal.
This is run as a script, as the leader of a process group, and imports nothing of Perdure's.

Arguments: the names of the variables to pass on, joined by `=`, which no name holds; then the server's command.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

GRACE_SECONDS = 1.5
_POLL_MILLISECONDS = 100


def main(names: str, *command: str) -> None:
    try:
        # Python adds variables of its own as it starts.
        server = subprocess.Popen(command, env={name: os.environ[name] for name in names.split("=") if name})
    except OSError as error:
        sys.exit(f"It cannot be run: {error.strerror}.")
    os.close(sys.stdout.fileno())  # The worker learns of the server's death by the end of this stream.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        _watch(server)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


def _watch(server: "subprocess.Popen[bytes]") -> None:
    hangup = select.poll()
    hangup.register(sys.stdin, select.POLLHUP)  # Nothing is read: the messages are the server's.
    while server.poll() is None and not hangup.poll(_POLL_MILLISECONDS):
        pass
    if not _ends(server):
        os.killpg(os.getpid(), signal.SIGTERM)
        _ends(server)
    elif status := server.returncode:
        sys.stderr.write(f"\n(exit status {status})\n" if status > 0 else f"\n(ended by signal {-status})\n")
        sys.stderr.flush()


def _ends(server: "subprocess.Popen[bytes]") -> bool:
    with suppress(subprocess.TimeoutExpired):
        server.wait(GRACE_SECONDS)
    return server.returncode is not None


if __name__ == "__main__":
    main(*sys.argv[1:])
