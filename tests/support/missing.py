"""What a test does when something that it needs is not on the machine."""

import os

import pytest


def missing(reason):
    """Skips the test, but fails it in CI, which must run every one."""
    (pytest.fail if os.environ.get("CI_REQUIRE_TOOLS") else pytest.skip)(reason)
