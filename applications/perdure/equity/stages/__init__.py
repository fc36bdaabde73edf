"""The three stages of coverage. Each may be repeated, or run twice at once, with the same result."""

from perdure.equity.checkpoints import Analysis, Assignment, Draft, PriorNote, Research
from perdure.equity.stages.analysis import analyse
from perdure.equity.stages.gathering import research
from perdure.equity.stages.survey import is_unchanged
from perdure.equity.stages.synthesis import synthesise

__all__ = [
    "Analysis",
    "Assignment",
    "Draft",
    "PriorNote",
    "Research",
    "analyse",
    "is_unchanged",
    "research",
    "synthesise",
]
