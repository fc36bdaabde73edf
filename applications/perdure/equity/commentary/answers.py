"""The shape of a stage's answer, and what to tell a model whose answer fails the check."""

from typing import Any

from perdure.equity.checkpoints import Analysis, Research
from perdure.equity.commentary.claims import CLAIM, MOST_CLAIMS, STAGES, check_stage, judge
from perdure.equity.commentary.thesis import VERDICTS, open_points, verdicts_in


def schema_for(stage: str, research: Research, analysis: Analysis | None) -> dict[str, Any]:
    """An id that does not exist is for the verifier to explain."""
    check_stage(stage)
    parts = {"claims": {"type": "array", "items": _object(**CLAIM), "maxItems": MOST_CLAIMS}}
    if stage == STAGES[-1] and (points := open_points(research)):
        verdict = _object(point={"type": "integer"}, **CLAIM, verdict={"type": "string", "enum": list(VERDICTS)})
        parts["thesis"] = {"type": "array", "items": verdict, "maxItems": len(points)}
    return _object(**parts)


def objection(answer: Any, research: Research, analysis: Analysis | None) -> str | None:
    """What failed and why, in words for the model, or None if every claim stands."""
    if not (faults := [*judge(answer, research).faults, *verdicts_in(answer, research)[1]]):
        return None
    lines = "\n".join(f"- {fault}" for fault in faults[: MOST_CLAIMS + 1])
    return (
        f"These failed the check against the evidence:\n{lines}\nSend the whole answer again, mending or omitting them."
    )


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
