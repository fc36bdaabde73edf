"""Answers a question on a company from its filings and the team's memory."""

from datetime import date
from typing import Any

from perdure.budget.accounts import Payer
from perdure.budget.caps import Budget
from perdure.control.answering import GROUNDS, PERSONA, Checked, Cited, cited
from perdure.core.clock import end_of
from perdure.core.errors import InputError
from perdure.core.names import check_name
from perdure.core.text import one_line, storable
from perdure.engine.pipelines import BUILT_IN
from perdure.engine.services import Services
from perdure.engine.starting import start_pipeline
from perdure.equity.analysis.panel import panel_of
from perdure.equity.commentary import schema_for
from perdure.equity.commentary.question import Grounds, evidence_for, task_of
from perdure.equity.stages import Assignment, research
from perdure.memory import tombstones
from perdure.memory.record import Filter, Scope
from perdure.personas import versions
from perdure.personas.persona import MAIN_MODEL, MemoryPolicy, Persona
from perdure.store import checkpoints
from perdure.store.runs import Run

MAX_QUESTION = 1000
_MOST_RECALLED = 4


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
    """Gathers the evidence at once. A model's part is an ordinary run of `PERSONA` on `task`."""

    def __init__(
        self, services: Services, team: str, symbol: str, question: str, source: str | None, as_of: date
    ) -> None:
        question = " ".join(storable(question).split())
        if not 0 < len(question) <= MAX_QUESTION:
            raise InputError(f"A question has 1 to {MAX_QUESTION:,} characters. Give one, in quotes.")
        self._services, self._team, self._as_of = services, check_name(team, "team"), as_of
        edgar, memory = services.edgar(source), services.memory(Payer(team=team))
        assignment = Assignment(run_id=PERSONA, team=team, symbol=symbol, as_of=as_of, inputs_digest="")
        self._research = research(edgar, memory, assignment, lambda _subject: None)
        self._evidence = evidence_for(question, self._research, edgar, as_of)
        wanted = Filter(ticker=self._research.company.ticker, known_by=end_of(as_of))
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
            name=PERSONA,
            role="An equity analyst who answers a colleague's question.",
            instructions="Answer from the evidence you are given. Do no arithmetic of your own, and make no forecast.",
            output=schema_for("research", self._research, None),
            memory=MemoryPolicy(recall=0, capture=False),
            budget=Budget(steps_per_run=5),
        )
        declared = self._services.settings.llms
        with self._services.database.write() as connection:
            last = versions.latest(connection, self._team, PERSONA)
            if last and last.origin != BUILT_IN:
                return last.persona.model in declared
            if MAIN_MODEL in declared:
                versions.save(connection, self._team, persona, BUILT_IN)
        return MAIN_MODEL in declared

    def start(self, queue: str) -> list[Run]:
        """The run keeps the evidence, so that whichever process finishes it can verify the answer."""
        (run,) = start_pipeline(self._services, queue, [PERSONA], [self.task], team=self._team)
        tombstones.note_use(self._services.database, run.id, self._recalled, tombstones.IN_REQUEST)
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
