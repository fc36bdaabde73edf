"""Which work a long-running worker takes. It imports nothing, so that `--help` can list the choices."""

from typing import Literal

Duty = Literal["runs", "maintenance", "all"]
