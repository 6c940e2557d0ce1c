"""Trains multi-agent schedulers for mobile edge computing."""

from brink._batch import BatchEnv, Step
from brink._callback import Metrics
from brink._evaluate import evaluate
from brink._native import VERSION
from brink._parallel import ParallelEnv
from brink._policy import Policy
from brink._results import Results, RunFailed
from brink._train import resume, train

__version__ = VERSION
__all__ = [
    "BatchEnv",
    "Metrics",
    "ParallelEnv",
    "Policy",
    "Results",
    "RunFailed",
    "Step",
    "evaluate",
    "resume",
    "train",
]
