"""Trains multi-agent schedulers for mobile edge computing."""

from brink._batch import BatchEnv, Outcomes
from brink._batch_interface import BatchEnvironment, Group, Step
from brink._callback import Metrics
from brink._check import check
from brink._evaluate import evaluate
from brink._latency import TaskLatencies
from brink._native import VERSION
from brink._parallel import ParallelEnv
from brink._policy import Policy
from brink._results import Results, RunFailed, Tuning
from brink._train import resume, train, tune

__version__ = VERSION
__all__ = [
    "BatchEnv",
    "BatchEnvironment",
    "Group",
    "Metrics",
    "Outcomes",
    "ParallelEnv",
    "Policy",
    "Results",
    "RunFailed",
    "Step",
    "TaskLatencies",
    "Tuning",
    "check",
    "evaluate",
    "resume",
    "train",
    "tune",
]
