"""A home that lasts for a block, for any test framework."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

if TYPE_CHECKING:
    from perdure.testing.home import Home


@contextmanager
def temporary_home(folder: Path, **settings: Any) -> Iterator["Home"]:
    """An empty home in `folder`, which `run` and `connect` use meanwhile. `settings` are keys of `perdure.yaml`."""
    from perdure.testing.home import Home

    # No variable may lead a test to a real store.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PERDURE_")}
    variables["PERDURE_HOME"] = str(folder)
    with mock.patch.dict(os.environ, variables, clear=True), Home(folder, settings) as home:
        yield home
