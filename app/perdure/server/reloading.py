"""`perdure up --reload`: applies edited YAML at once, and starts the process afresh for edited code or settings."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from watchfiles import DefaultFilter, awatch

from perdure.agents import registry
from perdure.control import applying
from perdure.core.errors import PerdureError
from perdure.core.listening import Address, listen
from perdure.core.settings import load_settings
from perdure.core.threads import blocking
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.store import teams

# What one process hands to the next: its socket, so that requests wait and are not refused, and the files to apply.
_HANDED_OVER = "RELOADING_PERDURE"
_YAML = (".yaml", ".yml")
_LOOK_AGAIN_SECONDS = 1


class Reloader:
    def __init__(self, services: Services, config: Path | None, announce: Callable[[str], None]) -> None:
        self._services, self._config, self._announce = services, config, announce
        self._settings_file = (config or services.settings.home / "perdure.yaml").resolve()
        handed = json.loads(os.environ.pop(_HANDED_OVER, "{}"))
        self._descriptor: int | None = handed.get("socket")
        self._unapplied = {Path(each) for each in handed.get("files", ())}
        self.wants_restart = False

    def listen(self, address: Address) -> socket.socket:
        listener = listen(address) if self._descriptor is None else socket.socket(fileno=self._descriptor)
        self._descriptor = os.dup(listener.fileno())
        return listener

    async def watch(self) -> None:
        """Returns when only a new process will do."""
        await blocking(self._apply)
        while not self.wants_restart:
            watched, stale = await blocking(self._folders), asyncio.Event()
            noticing = asyncio.create_task(self._notice_new_folders(watched, stale))
            try:
                async for changes in awatch(
                    *watched,
                    watch_filter=DefaultFilter(),
                    stop_event=stale,
                    debounce=400,
                    ignore_permission_denied=True,
                    recursive=False,
                ):
                    await blocking(lambda: self._take({Path(path) for _, path in changes}))  # noqa: B023
                    if self.wants_restart:
                        return
            except FileNotFoundError:
                pass  # A folder went before it could be watched.
            finally:
                noticing.cancel()

    def restart(self) -> NoReturn:
        if self._descriptor is not None:
            os.set_inheritable(self._descriptor, True)
        handed = {"socket": self._descriptor, "files": list(map(str, self._unapplied))}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_HANDED_OVER: json.dumps(handed)})

    async def _notice_new_folders(self, watched: set[Path], stale: asyncio.Event) -> None:
        while not stale.is_set():
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            with suppress(PerdureError):
                if await blocking(self._folders) != watched:
                    stale.set()

    def _take(self, changed: Collection[Path]) -> None:
        """Code that this process has not imported needs no new one."""
        written = [each for each in changed if each.suffix.lower() in (*_YAML, ".py") or each == self._settings_file]
        self._unapplied |= {each for each in written if each.suffix != ".py" and each != self._settings_file}
        imported = {
            vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")
        }
        if causes := [each for each in written if str(each) in imported or each == self._settings_file]:
            try:
                load_settings(self._config)
                for source in (each for each in causes if each.suffix == ".py" and each.exists()):
                    compile(source.read_bytes(), source, "exec")
            except (PerdureError, SyntaxError) as error:
                self._announce(f"Not reloaded: {error}")
                return
            self._announce(f"{causes[0].name} has changed. Starting afresh.")
            self.wants_restart = True
        elif written:
            self._apply()

    def _apply(self) -> None:
        """A file that is refused is tried again after the next change, which may be to the code that it names."""
        changed, self._unapplied = self._unapplied, set()
        for team, path in applying.applied(self._services):
            if own := {each for each in changed if each.is_relative_to(path)}:
                try:
                    changes = applying.apply_paths(self._services, [path], team)
                except PerdureError as error:
                    self._announce(f"Error: {error}")
                    self._unapplied |= own
                    continue
                for change in (each for each in changes if each.action != "unchanged"):
                    self._announce(f"{change.kind} {change.name}: {change.action}, version {change.version}")

    def _folders(self) -> set[Path]:
        """Those of the settings, of what has been applied, and of the tools and stages with their modules."""
        paths = [path for _, path in applying.applied(self._services)]
        with self._services.database.read() as connection:
            named = [(team, name) for team in teams.names(connection) for name in versions.names(connection, team)]
            personas = [versions.get(connection, *each).persona for each in named]
            agents = [each.agent for each in registry.listing(connection)]
        roots = {Path(folder) for each in (*personas, *agents) for folder in each.import_paths}  # type: ignore[attr-defined]
        found = {self._settings_file.parent, *roots, *(each if each.is_dir() else each.parent for each in paths)}
        found |= {file.parent for each in paths if each.is_dir() for file in applying.files_in(each)}
        loaded = (vars(module).get("__file__") for name, module in list(sys.modules.items()) if ".folders.at_" in name)
        return {each for each in found | {Path(file).parent for file in loaded if file} if each.is_dir()}
