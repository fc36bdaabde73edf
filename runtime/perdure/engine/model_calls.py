"""One journaled, budgeted call to a persona's model, or to its fallback."""

from typing import Any

from perdure.budget import reports
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim
from perdure.core.errors import ExhaustedError, RunError, SettingsError, UnavailableError
from perdure.engine.execution import Tries
from perdure.engine.services import Services, payer_of
from perdure.llm.messages import Prompt, Reply
from perdure.personas.persona import Persona
from perdure.store.fence import ErasedError
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run

FAILURES_BEFORE_FALLBACK = 2

# For a Python stage's step that puts a question to a model. It has the default model, and no fallback.
_NO_PERSONA = Persona(name="none", instructions="None.")


def ask_model(services: Services, run: Run, stage: str, key: StepKey, prompt: Prompt, state: dict[str, Any]) -> Step:
    """Send at most one request. `state` is journaled beside the prompt."""
    persona = services.persona(run, stage) if run.stage(stage).persona else _NO_PERSONA
    name = _choose(services, persona, key)
    model, prices = services.model(name)
    if model.breaker.is_open:
        raise UnavailableError(f"The model {model.client.model_name} keeps failing, so it is being rested. Try later.")
    call = model.prepare(prompt)

    def work() -> tuple[Step, Cost | None]:
        reply = model.send(call)
        request = {"prompt": prompt.model_dump(mode="json", exclude_defaults=True), **state}
        step = Step(key=key, kind="model", name=name, request=request, result=reply.model_dump(mode="json"))
        return step, prices.cost(reply.usage) if reply.usage else None

    claim = Claim(payer=payer_of(run, stage), kind="model", name=name, worst=prices.worst(call.worst), step=key)
    try:
        return services.ledger.step(claim, work)
    except (RunError, SettingsError) as refusal:
        if persona.fallback and name != persona.fallback:
            raise UnavailableError(f"{refusal} The fallback is tried next.", retry_after=0) from None
        raise


def ask_until_answered(services: Services, run: Run, stage: str, key: StepKey, prompt: Prompt) -> Step:
    """For a tool's own question. It waits here, because trying the tool again would repeat what it has done."""
    tries = Tries()
    while True:
        try:
            return ask_model(services, run, stage, key, prompt, {})
        except ErasedError:
            raise
        except UnavailableError as error:
            if (more := tries.after(error, services.settings)) is None:
                raise ExhaustedError(str(error)) from None
            tries = more
            services.ledger.pause(tries.delay(error))


def reply_of(step: Step) -> Reply:
    return Reply.model_validate(step.result)


def _choose(services: Services, persona: Persona, key: StepKey) -> str:
    if persona.fallback is None:
        return persona.model
    if services.model(persona.model)[0].breaker.is_open:
        return persona.fallback
    with services.database.read() as connection:
        failures = [each for each in reports.attempts_of(connection, key.run_id, key.label) if each.error]
    # A refusal that cannot succeed is not repeated. Otherwise the two take turns, in case the first comes back.
    if any(each.name == persona.model and each.state == "refused" for each in failures):
        return persona.fallback
    return persona.fallback if len(failures) // FAILURES_BEFORE_FALLBACK % 2 else persona.model
