"""What training, tuning and evaluating return."""

import csv
import io
import json
from contextlib import suppress
from typing import Any

from brink._policy import Policy

_TEXT_COLUMNS = {"method", "policy", "weights_sha256", "run", "device"}


def _parse_cell(column: str, cell: str) -> Any:
    if cell and column not in _TEXT_COLUMNS:
        with suppress(ValueError):
            return json.loads(cell)
    return cell or None


class Results:
    """An experiment's results. `print` it for the table of means over seeds."""

    def __init__(self, folder: str, table: str, closing: str, text: str) -> None:
        self.folder = folder
        self.rows: list[dict[str, Any]] = [
            {column: _parse_cell(column, cell) for column, cell in row.items()}
            for row in csv.DictReader(io.StringIO(table))
        ]
        """The rows of `results.csv`, as `pandas.DataFrame` takes them."""
        self.summary: list[dict[str, Any]] = json.loads(closing)["summary"]
        """The means and intervals over seeds of each method at each sweep point."""
        self.failed: list[dict[str, Any]] = json.loads(closing)["failed"]
        """The `run`, `label` and `cause` of each run that failed, and whether it is `listed`."""
        self._text = text.strip()

    def __repr__(self) -> str:
        return self._text

    def policy(self, method: str, seed: int | None = None, **point: Any) -> Policy:
        """Loads one run's policy. `point` gives swept keys without their section: `devices=20`."""
        wanted = {"method": method, **({} if seed is None else {"seed": seed}), **point}

        def is_wanted(row: dict[str, Any]) -> bool:
            # Of two columns with one name, such as `episodes`, the earlier counts: it is swept.
            by_short_key = {column.split(".", 1)[-1]: row[column] for column in reversed(row)}
            # A factory may have a swept `seed` of its own, which is then `scenario.seed`.
            cells = row | by_short_key | {"seed": row["seed"]}
            return all(cells.get(key) == value for key, value in wanted.items())

        paths = {row["policy"] for row in self.rows if row["policy"] and is_wanted(row)}
        if len(paths) != 1:
            advice = ": give the seed and the swept keys" if paths else ""
            raise ValueError(f"{len(paths)} trained policies have {wanted}{advice}")
        return Policy(f"{self.folder}/{paths.pop()}")


class Tuning:
    """What a search has found. `print` it for a table."""

    def __init__(self, file: str, methods: str, text: str) -> None:
        self.file = file
        """The path of `tuned.toml`, which `train` takes."""
        self.rows: list[dict[str, Any]] = json.loads(methods)
        """Each learned method's best trial, as `pandas.DataFrame` takes them."""
        self.best: dict[str, dict[str, Any]] = {row["method"]: row["settings"] for row in self.rows}
        """The keys that each method's best trial changes."""
        self._text = text.strip()

    def __repr__(self) -> str:
        return self._text


class RunFailed(RuntimeError):
    """Some runs failed. The others have finished, and are in `results`."""

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        return "; ".join(f"{run['label']}: {run['cause']}" for run in self.results.failed[:10])
