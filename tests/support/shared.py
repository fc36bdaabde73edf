"""Real data that belongs to others: read in place from beside the checkout, and never committed."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
EDGAR = SHARED / "edgar"

needs_shared = pytest.mark.needs_shared
