"""Services whose model is a script, and whose embeddings need no model."""

import json
import re
import zlib
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from perdure.budget.prices import Tariff
from perdure.core.errors import RunError, UnavailableError
from perdure.core.keys import digest
from perdure.core.metering import unbilled
from perdure.core.settings import Settings
from perdure.engine.services import Services
from perdure.llm.breaker import Breaker
from perdure.llm.calls import Call, most_input
from perdure.llm.messages import Prompt, Reply, ToolCall, Usage
from perdure.memory import text
from perdure.memory.embedded import EmbeddedBackend
from perdure.memory.embedding import Embedder
from perdure.memory.service import Memory
from perdure.memory.settings import EmbeddedSettings
from perdure.testing import script
from perdure.testing.script import Asked, Outage, ScriptedModel

OUTPUT_TOKENS = 1000
DIMENSION = 256


class ScriptedServices(Services):
    def __init__(self, settings: Settings, model: ScriptedModel) -> None:
        super().__init__(settings)
        self._script = model
        self.mistakes: list[BaseException] = []
        """What the script has raised, as for a failed assertion. It is the test's failure, and not only the run's."""

    def has_model(self, name: str) -> bool:
        return True

    def model(self, name: str) -> Any:
        def price(usage: Usage) -> Decimal:
            return Decimal(str(self._script.usd_per_call)) * bool(usage.output_tokens)

        return _Model(name, self._script, self.mistakes), Tariff(price)

    def _open_memory(self) -> Memory:
        backend = EmbeddedBackend(self.database, [_Words.model], EmbeddedSettings().collection)
        return Memory(backend, Embedder(_Words(), None))


class _Model:
    """As much of a declared model as the engine uses."""

    context_tokens, fixed_output = 100_000, OUTPUT_TOKENS

    def __init__(self, name: str, scripted: ScriptedModel, mistakes: list[BaseException]) -> None:
        self.model_name, self.identity, self.breaker = name, "scripted", Breaker()
        self._scripted, self._mistakes = scripted, mistakes

    def output_tokens(self, _wanted: int = OUTPUT_TOKENS) -> int:
        return OUTPUT_TOKENS

    def prepare(self, prompt: Prompt, output_tokens: int, _counted: object = None) -> Call:
        return Call(prompt, Usage(input_tokens=most_input(prompt), output_tokens=output_tokens))

    def send(self, call: Call, _load: object = None, on_text: Callable[[str], None] | None = None) -> Reply:
        prompt = call.prompt
        try:
            said = self._scripted.answer(
                Asked(self.model_name, prompt.messages, tuple(each.name for each in prompt.tools))
            )
            reply = None if isinstance(said, Outage) else _reply(said, prompt)
        except BaseException as mistake:  # `pytest.fail` raises no Exception.
            self._mistakes.append(mistake)
            raise unbilled(RunError("The scripted model's script failed.")) from None
        if reply is None:
            raise unbilled(UnavailableError("The scripted model is down. Try again later."))
        for piece in re.findall(r"\s*\S+", reply.text) if on_text else ():
            assert on_text is not None
            on_text(piece)
        used = Usage(input_tokens=sum(each.tokens for each in prompt.messages), output_tokens=1)
        return reply.model_copy(update={"usage": used})


def _reply(said: object, prompt: Prompt) -> Reply:
    if isinstance(said, str | dict):
        return Reply(text=said if isinstance(said, str) else json.dumps(said))
    calls: list[Any] = said if isinstance(said, list) else [said]
    if not all(isinstance(each, script.Call) for each in calls):
        raise TypeError(f"A scripted reply is text, a dict, a `call`, a list of calls or `Outage()`, and not {said!r}.")
    name = digest(len(prompt.messages), prompt.messages[-1].text)[:7]
    made = (
        ToolCall(id=f"{name}{place:02}", name=each.name, arguments=json.dumps(each.arguments))
        for place, each in enumerate(calls)
    )
    return Reply(tool_calls=tuple(made))


class _Words:
    """Two texts are alike as far as they share words."""

    model, batch_size = "shared-words", 1000
    billed_as: str | None = None
    dimension: int | None = DIMENSION

    def send(self, texts: Sequence[str], role: str) -> tuple[list[list[float]], int]:
        vectors = [[0.01] + [0.0] * (DIMENSION - 1) for _ in texts]
        for vector, said in zip(vectors, texts, strict=True):
            for term in text.terms(said):
                vector[zlib.crc32(str(term).encode()) % DIMENSION] += 1
        return vectors, 0
