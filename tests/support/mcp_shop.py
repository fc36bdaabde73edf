"""The test's side of `mcp_server.py`: its settings, its log, and its process when it serves HTTP."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.command import wait_for

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class McpShop:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self._process, self._port = None, 0

    def stdio(self, *args, **keys):
        return {"command": sys.executable, "args": [SCRIPT, *args], "cwd": str(self.folder), **keys}

    def http(self, *args, **keys):
        """Start it, on the port that it had before if it had one."""
        command = [sys.executable, SCRIPT, *args, "--port", str(self._port)]
        self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        self._port = int(self._process.stdout.readline())
        return {"url": f"http://127.0.0.1:{self._port}/mcp", **keys}

    def stop(self):
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def set(self, name, text=""):
        (self.folder / name).write_text(text)

    def unset(self, name):
        (self.folder / name).unlink()

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines() if (self.folder / "log").exists() else []

    @property
    def calls(self):
        return [line.split()[1] for line in self.log if line.startswith("call")]

    @property
    def pids(self):
        return [int(line.split()[1]) for line in self.log if line.startswith("start")]

    def wait_until_gone(self):
        wait_for(lambda: all(map(is_gone, self.pids)), "the server to end", 20)


@pytest.fixture
def mcp_shop(tmp_path):
    shop = McpShop(tmp_path / "shop")
    yield shop
    shop.stop()
