"""The script of a run that answers a question. Its output is what the verifier leaves of the model's answer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from perdure.activities.stages import Answer, Relay
from perdure.core.model import Frozen
from perdure.engine.pipelines import BUILT_IN
from perdure.personas import versions
from perdure.store import checkpoints, runs
from perdure.store.runs import Run

if TYPE_CHECKING:
    from perdure.equity.checkpoints import Remark
    from perdure.equity.commentary.question import Grounds
    from perdure.equity.edgar.company import Company

PERSONA = "ask"
GROUNDS = "question/grounds"
"""The checkpoint that holds the evidence which the model was given."""


class Cited(Frozen):
    text: str
    sources: tuple[str, ...]


class Checked(Frozen):
    claims: tuple[Cited, ...] = ()
    views: tuple[str, ...] = ()
    """What the verifier did not check, and so has no source."""
    dropped: int = 0


class Answering(Relay):
    """`perdure.equity` is imported late, so that a worker which answers no question does not load it."""

    def accept(self, run: Run, stage: str, answer: Answer) -> None:
        from perdure.equity.commentary.question import Grounds

        with self._services.database.read() as connection:
            origin = [run, *runs.ancestors(connection, run)][-1]
            grounds = checkpoints.get(connection, origin.id, GROUNDS, Grounds)
            is_built_in = versions.get(connection, run.team, PERSONA, origin.stage(stage).version).origin == BUILT_IN
        if grounds:
            answer = Answer(value=_checked(answer.value, grounds).model_dump(mode="json"))
        elif is_built_in:  # With no evidence kept, no claim can pass.
            answer = Answer(value=Checked(dropped=len(answer.value["claims"])).model_dump(mode="json"))
        super().accept(run, stage, answer)


def _checked(output: Any, grounds: "Grounds") -> Checked:
    from perdure.equity.commentary.claims import checked_in, judge, views_in

    passed, faults = judge(output, grounds.research, grounds.evidence)
    claims = cited(checked_in(passed), grounds.research.company)
    return Checked(claims=claims, views=tuple(views_in(passed)), dropped=len(faults))


def cited(remarks: Iterable["Remark"], company: "Company") -> tuple[Cited, ...]:
    return tuple(Cited(text=each.text, sources=tuple(map(company.cite, each.accessions))) for each in remarks)
