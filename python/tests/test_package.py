import os
import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import pytest
from rig import ROOT

import brink


def test_the_wheel_is_typed_and_serves_every_later_python() -> None:
    assert (resources.files(brink) / "py.typed").is_file()
    assert "Tag: cp311-abi3-" in (metadata.distribution("brink-mec").read_text("WHEEL") or "")
    assert brink.__version__ == metadata.version("brink-mec")


def run_examples(page: str, **variables: str) -> None:
    manual = (ROOT / "docs" / page).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    assert len(examples) == manual.count("```python") > 0
    command = [sys.executable, "-W", "error", "-c", "\n".join(examples)]
    subprocess.run(command, check=True, env=os.environ | variables)


@pytest.mark.parametrize("page", ["environments.md", "batch.md"])
def test_the_examples_of_own_models_run(page: str) -> None:
    run_examples(page)


def test_the_packages_examples_run_and_log_to_mlflow(tmp_path: Path) -> None:
    store = tmp_path / "mlflow"
    run_examples(
        "python.md",
        MLFLOW_TRACKING_URI=store.as_uri(),
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
    phases = {file.parent.name for file in store.glob("*/*/metrics/*/cost")}
    assert phases == {"training", "validation", "evaluation"}
