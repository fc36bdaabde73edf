"""What a model is asked at each stage of coverage, and how much of its answer is believed."""

from perdure.equity.commentary.tasks import objection, schema_for, task_for

__all__ = ["objection", "schema_for", "task_for"]
