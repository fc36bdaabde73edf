"""Finds the Temporal server program: by the setting, on PATH, in the cache, or else from conda-forge."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from perdure.core.downloads import Download
from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.settings import Settings

PACKAGE = "temporalio-cli"

_BY_HAND = (
    "Install Temporal's CLI (https://docs.temporal.io/cli) on PATH, name it in PERDURE_TEMPORAL_BINARY, "
    "or set PERDURE_TEMPORAL_ADDRESS to a cluster."
)


def installed(settings: Settings) -> Path | None:
    if named := settings.temporal_binary:
        if not (named.is_file() and os.access(named, os.X_OK)):
            raise SettingsError(
                f"temporal_binary is {named}, which is not a program. Correct the setting or remove it."
            )
        return named
    prefix = _prefix(settings)
    cached = os.pathsep.join(str(prefix / folder) for folder in ("bin", "Library/bin"))
    found = shutil.which("temporal") or ((prefix / "complete").exists() and shutil.which("temporal", path=cached))
    return Path(found) if found else None


def obtain(settings: Settings) -> Path:
    if found := installed(settings):
        return found
    prefix = _prefix(settings)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if installed(settings) is None:
                shutil.rmtree(prefix, ignore_errors=True)
                sys.stderr.write(f"Fetching the Temporal server from conda-forge into {prefix}. This happens once.\n")
                failure = _fetch(prefix)
                if installed(settings) is None:
                    raise UnavailableError(f"Cannot fetch the Temporal server: {failure} {_BY_HAND}")
    except OSError as error:
        raise UnavailableError(
            f"Cannot write to {prefix}: {error.strerror}. Set PERDURE_CACHE_DIR. {_BY_HAND}"
        ) from None
    return obtain(settings)


def _prefix(settings: Settings) -> Path:
    return settings.cache_dir / "temporal"


def _fetch(prefix: Path) -> str:
    """Returns why it failed, if it did."""
    # In a process of its own, because rattler's threads can crash an interpreter as it exits.
    command = [sys.executable, "-m", __name__, str(prefix), PACKAGE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as fetch:
        assert fetch.stdout and fetch.stderr
        for line in fetch.stderr:  # Through our own stream, so that it does not break into a progress bar.
            sys.stderr.write(line)
        return fetch.stdout.read().strip()


async def _install(prefix: Path, packages: list[str]) -> None:
    from rattler import Gateway, InstallerReporter, VirtualPackage, install, solve

    class Reporter(InstallerReporter):
        """Each package's operation serves as its token."""

        downloads: dict[int, Download] = {}

        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            self.downloads[operation] = Download(package_name)
            return operation

        def on_download_start(self, cache_entry: int) -> int:
            return cache_entry

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            self.downloads[download_idx].show(progress, total)

    # Rattler's own cache would keep the channel's index and the unpacked package for good.
    cache = prefix / "downloads"
    gateway = Gateway(cache_dir=cache / "index")
    records = await solve(["conda-forge"], packages, gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache / "packages", reporter=Reporter())  # type: ignore[abstract]
    shutil.rmtree(cache)
    (prefix / "complete").touch()


if __name__ == "__main__":
    try:
        asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    except (Exception, KeyboardInterrupt) as failure:
        sys.stdout.write(f"{' '.join(str(failure).split())[:300]}.")
    sys.stdout.flush()
    os._exit(0)
