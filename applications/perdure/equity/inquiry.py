"""Answers a question on a company from its filings and the team's memory."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import Any

from perdure.equity.analysis.panel import panel_of
from perdure.equity.checkpoints import Remark
from perdure.equity.commentary import schema_for
from perdure.equity.commentary.claims import checked_in, judge, views_in
from perdure.equity.commentary.question import Grounds, evidence_for, task_of
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.source import Edgar
from perdure.equity.pipelines import ASK
from perdure.equity.stages import Assignment, research
from perdure.plugin import InputError, clock
from perdure.plugin.memory import IN_REQUEST, Filter, Payer, Scope, note_use
from perdure.plugin.runs import (
    Budget,
    MemoryPolicy,
    Persona,
    Run,
    Services,
    StageContext,
    ancestors,
    install_persona,
    start,
)
from perdure.plugin.settings import Frozen
from perdure.plugin.store import checkpoints
from perdure.plugin.text import check_name, one_line, storable

MAX_QUESTION = 1000
GROUNDS = "question/grounds"
"""The checkpoint that holds the evidence which the model was given."""

_MOST_RECALLED = 4
_INSTRUCTIONS = "Answer from the evidence you are given. Do no arithmetic of your own, and make no forecast."


class Cited(Frozen):
    text: str
    sources: tuple[str, ...]


class Checked(Frozen):
    claims: tuple[Cited, ...] = ()
    views: tuple[str, ...] = ()
    """What the verifier did not check, and so has no source."""
    dropped: int = 0


class Answer(Checked):
    ticker: str
    company: str
    as_of: date
    period: str
    basis: str
    evidence: tuple[Cited, ...]
    memories: tuple[Cited, ...]
    run_id: str | None = None
    # Why the run gave no answer.
    reason: str | None = None


class Inquiry:
    """Gathers the evidence at once. A model's part is an run of `ask` on `task`."""

    def __init__(self, services: Services, team: str, symbol: str, question: str, edgar: Edgar, as_of: date) -> None:
        question = " ".join(storable(question).split())
        if not 0 < len(question) <= MAX_QUESTION:
            raise InputError(f"A question has 1 to {MAX_QUESTION:,} characters. Give one, in quotes.")
        self._services, self._team, self._as_of = services, check_name(team, "team"), as_of
        memory = services.memory(Payer(team=team))
        assignment = Assignment(run_id=ASK, team=team, symbol=symbol, as_of=as_of, inputs_digest="")
        self._research = research(edgar, memory, assignment, lambda _subject: None)
        self._evidence = evidence_for(question, self._research, edgar, as_of)
        wanted = Filter(ticker=self._research.company.ticker, known_by=clock.end_of(as_of))
        hits = memory.search(Scope(team_id=team), question, filter=wanted, top_k=_MOST_RECALLED)
        self._recalled = [hit.record.key for hit in hits]
        self._memories = tuple(
            Cited(
                text=f"{hit.record.known_at:%Y-%m-%d} ({hit.record.origin}): {one_line(hit.record.text, 500)}",
                sources=(hit.record.source or f"memory {hit.record.key}",),
            )
            for hit in hits
        )
        self.task = task_of(question, self._research, self._evidence, [each.text for each in self._memories])

    def prepare_model(self) -> bool:
        """Install the persona, unless the team has its own, and say whether its model is declared."""
        persona = Persona(
            name=ASK,
            role="An equity analyst who answers a colleague's question.",
            instructions=_INSTRUCTIONS,
            output=schema_for("research", self._research, None),
            memory=MemoryPolicy(recall=0, capture=False),
            budget=Budget(steps_per_run=5),
        )
        declared = self._services.settings.llms
        with self._services.database.write() as connection:
            model = install_persona(connection, self._team, persona).model
            if model not in declared:
                connection.rollback()
        return model in declared

    def start(self, queue: str) -> list[Run]:
        """The run keeps the evidence, so that whichever process finishes it can verify the answer."""
        (run,) = start(self._services, queue, [ASK], [self.task], team=self._team)
        note_use(self._services.database, run.id, self._recalled, IN_REQUEST)
        grounds = Grounds(research=self._research, evidence=self._evidence)
        checkpoints.once(self._services.database, run.id, GROUNDS, Grounds, lambda: grounds)
        return [run]

    def answer(self, output: Any = None, run_id: str | None = None, reason: str | None = None) -> Answer:
        """`output` is the run's, which has been through the verifier."""
        company = self._research.company
        return Answer(
            **(output or {}),
            ticker=company.ticker,
            company=company.name,
            as_of=self._as_of,
            period=panel_of(self._research).latest.label,
            basis=self._research.basis,
            evidence=cited((each.remark for each in self._evidence.values()), company),
            memories=self._memories,
            run_id=run_id,
            reason=reason,
        )


def verifier_for(context: StageContext) -> Callable[[Any], Any]:
    """What leaves only the checked part of a model's answer."""
    run = context.run
    with context.services.database.read() as connection:
        origin = [run, *ancestors(connection, run)][-1]
        grounds = checkpoints.get(connection, origin.id, GROUNDS, Grounds)
    is_built_in = context.services.persona(origin, ASK).instructions == _INSTRUCTIONS

    def verify(output: Any) -> Any:
        if grounds:
            passed, faults = judge(output, grounds.research, grounds.evidence)
            claims = cited(checked_in(passed), grounds.research.company)
            return Checked(claims=claims, views=tuple(views_in(passed)), dropped=len(faults)).model_dump(mode="json")
        # With no evidence kept, no claim can pass. A team's own persona of this name may be for anything.
        return Checked(dropped=len(output["claims"])).model_dump(mode="json") if is_built_in else output

    return verify


def cited(remarks: Iterable[Remark], company: Company) -> tuple[Cited, ...]:
    return tuple(Cited(text=each.text, sources=tuple(map(company.cite, each.accessions))) for each in remarks)
