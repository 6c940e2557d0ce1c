import re
import subprocess
import sys
from importlib import metadata, resources

from rig import ROOT

import brink


def test_the_wheel_is_typed_and_serves_every_later_python() -> None:
    assert (resources.files(brink) / "py.typed").is_file()
    assert "Tag: cp311-abi3-" in (metadata.distribution("brink-mec").read_text("WHEEL") or "")
    assert brink.__version__ == metadata.version("brink-mec")


def test_every_example_in_the_manual_runs() -> None:
    manual = (ROOT / "docs/python.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    assert len(examples) == manual.count("```python") > 0
    subprocess.run([sys.executable, "-W", "error", "-c", "\n".join(examples)], check=True)
