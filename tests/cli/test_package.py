"""The package as a newcomer meets it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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
