"""One journaled, budgeted call to a persona's model, or to its fallback."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from perdure.budget import overruns, reports
from perdure.budget.accounts import Payer
from perdure.budget.ledger import Charged
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim
from perdure.core.errors import BudgetError, ExhaustedError, RunError, SettingsError, UnavailableError
from perdure.engine.execution import Tries
from perdure.engine.services import Services, payer_of
from perdure.engine.streaming import Attempt
from perdure.llm.calls import Call
from perdure.llm.declarations import LEAST_OUTPUT_TOKENS, USUAL_OUTPUT_TOKENS
from perdure.llm.failures import AdaptedError, FailedReply
from perdure.llm.messages import Prompt, Reply, Usage
from perdure.memory.screening import redact_within
from perdure.personas.persona import Persona
from perdure.store import attachments, failed_prompts
from perdure.store.fence import ErasedError
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run
from perdure.store.sharing import Base

FAILURES_BEFORE_FALLBACK = 2

# For a Python stage's step that puts a question to a model. It has the default model, and no fallback.
_NO_PERSONA = Persona(name="none", instructions="None.")


class Choice(NamedTuple):
    """What a hosted agent may ask for, in place of what the stage would have."""

    model: str | None = None
    max_tokens: int | None = None


_AS_DECLARED = Choice()


def ask_model(
    services: Services,
    run: Run,
    stage: str,
    key: StepKey,
    prompt: Prompt,
    state: dict[str, Any],
    *,
    previous: Step | None = None,
    base: Base | None = None,
    stream: bool = False,
    choice: Choice = _AS_DECLARED,
) -> Step:
    """Send at most one request. `state` is journaled beside the prompt. `previous` is the conversation's last call.

    The journal does not store again what the request has in common with `base`.
    """
    persona = services.persona(run, stage) if run.stage(stage).persona else _NO_PERSONA
    if choice.model:
        persona = persona.model_copy(update={"model": choice.model, "fallback": None})
    name = _choose(services, persona, key)
    model = services.model(name)[0]
    if model.breaker.is_open:
        _keep_failed_prompt(services, key, name, prompt)
        advice = _last_error(services, key, name) or "Try later."
        raise UnavailableError(f"The model {model.model_name} keeps failing, so it is being rested. {advice}")
    request = {"prompt": prompt.journaled(), **state}
    previous = previous if previous and previous.name == name else None
    counted, output_tokens = _counted(previous, request["prompt"]), model.output_tokens(_output_wanted(previous))
    if choice.max_tokens:
        output_tokens = min(choice.max_tokens, model.output_tokens(choice.max_tokens))
    while True:
        call = model.prepare(prompt, output_tokens, counted)
        worst = _worst(services, name, call)
        # A limit that Perdure chose gives way to a cap that a person chose.
        can_shrink = model.fixed_output is None and output_tokens > LEAST_OUTPUT_TOKENS
        claim = Claim(payer=payer_of(run, stage), kind="model", name=name, worst=worst, step=key, can_shrink=can_shrink)
        try:
            return services.ledger.step(claim, partial(_send, services, name, call, key, request, base, stream))
        except BudgetError:
            if not can_shrink:
                raise
            output_tokens = max(output_tokens // 2, LEAST_OUTPUT_TOKENS)
        except (RunError, SettingsError) as refusal:
            if persona.fallback and name != persona.fallback:
                raise UnavailableError(f"{refusal} The fallback is tried next.", retry_after=0) from None
            raise


def ask_until_answered(
    services: Services,
    run: Run,
    stage: str,
    key: StepKey,
    prompt: Prompt,
    choice: Choice = _AS_DECLARED,
    base: Base | None = None,
) -> Step:
    """For a tool's or a hosted agent's own question. It waits here, as trying that again would repeat its work."""
    tries = Tries()
    while True:
        try:
            return ask_model(services, run, stage, key, prompt, {}, base=base, choice=choice)
        except ErasedError:
            raise
        except UnavailableError as error:
            if (more := tries.after(error, services.settings)) is None:
                raise ExhaustedError(str(error)) from None
            tries = more
            services.ledger.pause(tries.delay(error))


def ask_outside_runs(services: Services, name: str, prompt: Prompt) -> Reply:
    """Under the default team's caps, and journaled nowhere. It is sent again only if the endpoint wants it changed."""
    model = services.model(name)[0]

    def send(call: Call) -> tuple[Reply, Cost | None]:
        reply = model.send(call)
        return reply, _cost(services, name, call, reply.usage) if reply.usage else None

    while True:
        call = model.prepare(prompt, model.output_tokens(4 * LEAST_OUTPUT_TOKENS))
        claim = Claim(payer=Payer(), kind="model", name=name, worst=_worst(services, name, call))
        with suppress(AdaptedError):
            return services.ledger.spend(claim, partial(send, call))


def reply_of(step: Step) -> Reply:
    return Reply.model_validate(step.result)


def _send(
    services: Services, name: str, call: Call, key: StepKey, request: dict[str, Any], base: Base | None, stream: bool
) -> tuple[Step, Cost | None]:
    def load(digest: str) -> bytes:
        with services.database.read() as connection:
            return attachments.load(connection, key.run_id, digest)

    writer, attempt = services.text_writer, Attempt(key) if stream else None
    try:
        reply = services.model(name)[0].send(call, load, partial(writer.add, attempt) if attempt else None)
    except Exception as failure:
        if attempt:
            writer.abandon(attempt)
        _keep_failed_prompt(services, key, name, call.prompt)
        if isinstance(failure, FailedReply):
            raise Charged(failure, _cost(services, name, call, failure.usage)) from None
        raise
    request = request | {"max_tokens": call.worst.output_tokens}
    if attempt:
        request["attempt"] = writer.finish(attempt, reply.text)
    step = Step(key=key, kind="model", name=name, request=request, result=reply.model_dump(mode="json"), base=base)
    return step, _cost(services, name, call, reply.usage) if reply.usage else None


def _keep_failed_prompt(services: Services, key: StepKey, name: str, prompt: Prompt) -> None:
    """It is kept only to explain the failure, so trouble in keeping it must not take that failure's place."""
    with suppress(UnavailableError), services.database.write() as connection:
        failed_prompts.keep(connection, key, name, redact_within(prompt.journaled()))


def _last_error(services: Services, key: StepKey, name: str) -> str | None:
    """What that model's provider last said to this step. What it said to another run may quote that run's text."""
    with services.database.read() as connection:
        tried = reports.attempts_of(connection, key.run_id, key.label)
    return next((each.error for each in reversed(tried) if each.error and each.name == name), None)


def _worst(services: Services, name: str, call: Call) -> Cost:
    model, prices = services.model(name)
    with services.database.read() as connection:
        return prices.worst(overruns.widened(connection, model.identity, call.worst))


def _cost(services: Services, name: str, call: Call, used: Usage) -> Cost:
    model, prices = services.model(name)
    if overruns.exceeds(used, call.worst):
        # The reply is paid for, and must reach the journal whatever becomes of this.
        with suppress(UnavailableError), services.database.write() as connection:
            overruns.record(connection, model.identity, used, call.worst)
    return prices.cost(used)


def _counted(previous: Step | None, prompt: dict[str, Any]) -> tuple[int, int]:
    """If the prompt only adds to the previous one, that one's messages and tokens, which need not be guessed at."""
    if previous and (usage := previous.result.get("usage")):
        earlier = previous.request["prompt"]
        if earlier == prompt | {"messages": prompt["messages"][: len(earlier["messages"])]}:
            return len(earlier["messages"]), usage["input_tokens"]
    return 0, 0


def _output_wanted(previous: Step | None) -> int:
    """A reply that ran out of room gets twice as much the next time."""
    if previous and previous.result.get("stop") == "length":
        return max(2 * int(previous.request.get("max_tokens", 0)), USUAL_OUTPUT_TOKENS)
    return USUAL_OUTPUT_TOKENS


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
