"""The package as a newcomer meets it."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import reference

ROOT = Path(__file__).parents[2]


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`"


def test_the_readmes_agent_is_the_example_that_the_tests_run():
    shown = (ROOT / "README.md").read_text().split("```python\n")[1].partition("```")[0]
    assert shown in (ROOT / "examples" / "one_tool.py").read_text()


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_help_imports_nothing_heavy():
    script = "import sys, perdure.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"temporalio", "sqlalchemy", "pydantic", "numpy", "nat", "boto3", "httpx"} & set(loaded)


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_works_away_from_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    layers = [ROOT / name for name in ("app", "applications", "workflows", "activities", "runtime")]
    sources = {
        path.relative_to(layer) for layer in layers for path in layer.rglob("*.*") if "__pycache__" not in path.parts
    }
    assert all((tmp_path / "site" / each).exists() for each in sources)

    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PERDURE_HOME": str(tmp_path / "home")}
    script = "import perdure.cli.main as cli; print(cli.__file__); cli.main()"
    ran = subprocess.run(
        [sys.executable, "-c", script, "persona", "list"], env=variables, cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout.startswith(str(tmp_path / "site"))
    assert "synthesis" in ran.stdout
