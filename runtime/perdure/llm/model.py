"""A declared model: what its endpoint can do, the most that a request can use, and the sending of exactly one."""

import asyncio
import json
import re
from typing import Any, cast

import anyio.to_thread
from pydantic_ai import exceptions as ai
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters

from perdure.core.errors import OutOfCreditError, PerdureError, RunError, SettingsError, UnavailableError
from perdure.core.keys import digest
from perdure.core.metering import unbilled
from perdure.core.text import one_line
from perdure.core.threads import on_loop
from perdure.llm import options, translation
from perdure.llm.breaker import Breaker
from perdure.llm.calls import Call, most_input
from perdure.llm.declarations import LEAST_OUTPUT_TOKENS, USUAL_OUTPUT_TOKENS, Declaration
from perdure.llm.failures import AdaptedError, FailedReply, ThrottledError, http_failure, names, unanswered, unreachable
from perdure.llm.json_tools import as_json_prompt, from_json_reply, with_calls_as_text
from perdure.llm.messages import Prompt, Reply, Usage
from perdure.llm.pieces import OnText, Pieces
from perdure.llm.providers import CONNECTIONS, endpoint_for
from perdure.llm.streaming import InterruptedStreamError, streamed_request
from perdure.llm.thinking import began_in_thought
from perdure.llm.translation import Load

MOST_OUTPUT_TOKENS = 64_000
ASSUMED_WINDOW_TOKENS = 80_000

# Lets the client's own timeout come first, since it can tell a request that never left from one that did.
_GRACE_SECONDS = 1
_TOO_SLOW = "did not finish its reply within its `request_timeout`"

_NO_TOOLS = re.compile(r"(not|n't) support\w* (tool|function)|tool.{0,40}(not supported|requires --)", re.IGNORECASE)
_NO_SCHEMAS = re.compile(r"response_?format|json_?schema|output_?config|text\.format", re.IGNORECASE)
_STREAMS = r"stream(ing|_options)?|InvokeModelWithResponseStream"  # On Bedrock, it is a permission of its own.
_TOO_MUCH_OUTPUT = re.compile(r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens", re.IGNORECASE)
_TOO_MUCH_INPUT = re.compile(r"context[_ ](length|window|size)|(prompt|input) is too long", re.IGNORECASE)
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d+)')  # Google says it in the body.
_SHORTEST_REAL_KEY = 8
_WINDOW = re.compile(r"context (?:length|window|size)\D{0,12}(\d{4,8})", re.IGNORECASE)


class Model:
    def __init__(self, name: str, declared: Declaration) -> None:
        self.name, self.model_name, self.breaker = name, declared.model_name, Breaker()
        self.endpoint = endpoint_for(name, declared)
        self.identity = digest(declared.kind, self.endpoint.model.base_url, declared.model_name)[:16]
        self.fixed_output = declared.max_tokens
        profile = self.endpoint.model.profile
        self._timeout = declared.request_timeout
        # These change as the endpoint's refusals show what it lacks.
        self._native_tools = declared.native_tools
        self._streams = declared.stream
        self._lacking_options: frozenset[str] = frozenset()
        self._json_schema = declared.json_schema and profile.get("supports_json_schema_output", False)
        self._window = declared.context_window or profile.get("context_window") or ASSUMED_WINDOW_TOKENS
        self._most_output = cast(int | None, profile.get("anthropic_max_output_tokens")) or MOST_OUTPUT_TOKENS
        self._begins_in_thought = False  # True once its chat template is seen to open a `<think>` for it.

    @property
    def context_tokens(self) -> int:
        """What the window leaves for a prompt."""
        return max(self._window - self.output_tokens(), self._window // 4)

    def output_tokens(self, wanted: int = USUAL_OUTPUT_TOKENS) -> int:
        return self.fixed_output or max(min(wanted, self._most_output, self._window // 2), LEAST_OUTPUT_TOKENS // 2)

    def prepare(self, prompt: Prompt, output_tokens: int | None = None, counted: tuple[int, int] = (0, 0)) -> Call:
        """`counted` is how many of its first messages were a whole earlier prompt, and the tokens billed for that."""
        if (wanted := prompt.options.tool) and all(tool.name != wanted for tool in prompt.tools):
            raise RunError(f"The request requires the tool `{wanted}` and does not offer it. Add it to the tools.")
        json_tools = bool(prompt.tools) and not self._native_tools
        if json_tools:
            prompt, counted = as_json_prompt(prompt), (0, 0)
        elif not prompt.tools and (self.endpoint.refuses_calls_without_tools or not self._native_tools):
            prompt = with_calls_as_text(prompt)
        if prompt.output_schema and (prompt.tools or not self._json_schema):
            # Some servers never call a tool once the output is constrained.
            prompt = prompt.model_copy(update={"output_schema": None})
        worst = Usage(input_tokens=most_input(prompt, *counted), output_tokens=output_tokens or self.output_tokens())
        return Call(prompt, worst, json_tools, self._window)

    def send(self, call: Call, load: Load = lambda _digest: b"", on_text: OnText | None = None) -> Reply:
        """Send exactly one request. `on_text` is given the answer's text as it arrives, and never any thinking.

        Where the reply cannot be streamed, `on_text` is given all of the text at once. If this raises, the pieces that
        were given are no answer.
        """
        pieces = Pieces(on_text, begins_in_thought=self._begins_in_thought) if on_text else None
        try:
            reply = self._reply(call, load, pieces if self._streams and not call.json_tools else None)
        except OutOfCreditError:
            self.breaker.rest()  # So that the next attempt goes to the fallback, if there is one.
            raise
        except UnavailableError as error:
            if not isinstance(error, ThrottledError | AdaptedError):
                self.breaker.failed()
            raise
        self.breaker.succeeded()
        if call.json_tools:
            reply = from_json_reply(reply)
        if pieces:
            pieces.finish(reply.text)
        return reply

    def _reply(self, call: Call, load: Load, pieces: Pieces | None) -> Reply:
        endpoint, prompt = self.endpoint, call.prompt
        try:
            history, parameters = translation.request_of(
                prompt, self.identity, load, drop_stale_thinking=endpoint.refuses_stale_thinking
            )
        except PerdureError as error:
            raise unbilled(error) from None
        # Without tools or a thread there is seldom a next turn, and writing to a cache costs more than not using it.
        cache = {"messages": bool(prompt.tools) or prompt.opening > 2}
        settings = endpoint.settings | self._options(call) | {"max_tokens": call.worst.output_tokens, "cache": cache}
        try:
            response = on_loop("models", self._request(history, parameters, settings, pieces)).result()
        except InterruptedStreamError as interrupted:
            raise self._interrupted(interrupted.reason) from None
        except Exception as error:
            if pieces and self._lacks_streams(error):
                raise self._refused_stream(error) from None
            raise self._explained(error, call) from None
        if began_in_thought(translation.written_in(response)):
            self._begins_in_thought = True
        if translation.has_failed(response):
            said = f"The model {self.model_name} failed part-way through its reply. Try again later."
            if endpoint.waives(200):
                raise unbilled(UnavailableError(said))
            usage = translation.usage_of(response)
            raise FailedReply(said, usage) if usage else UnavailableError(said)
        return translation.reply_of(response, prompt, self.identity)

    def _options(self, call: Call) -> dict[str, Any]:
        return options.settings_of(call.prompt, self.endpoint.model, self._lacking_options)

    async def _request(
        self,
        history: list[ModelMessage],
        parameters: ModelRequestParameters,
        settings: dict[str, Any],
        pieces: Pieces | None,
    ) -> ModelResponse:
        anyio.to_thread.current_default_thread_limiter().total_tokens = CONNECTIONS  # boto3 takes a thread a call.
        arguments: dict[str, Any] = {
            "model_settings": settings,
            "model_request_parameters": parameters,
            "instrument": False,  # Its spans would hold the prompt.
        }
        try:
            # A client's own timeout applies to each read, which a reply that trickles in never exceeds.
            async with asyncio.timeout(self._timeout + _GRACE_SECONDS):
                if pieces:
                    return await streamed_request(self.endpoint.model, history, pieces.add, **arguments)
                return await model_request(self.endpoint.model, history, **arguments)
        except ai.ModelFeatureUnsupportedError as error:
            if isinstance(error, ai.ModelHTTPError) or error.feature != "tool_choice" or "tool_choice" not in settings:
                raise
        # Pydantic AI knows that this model cannot be made to call a tool, and has sent nothing.
        unforced = {name: value for name, value in settings.items() if name != "tool_choice"}
        return await self._request(history, parameters, unforced, pieces)

    def _lacks_streams(self, error: Exception) -> bool:
        if not isinstance(error, ai.ModelHTTPError) or error.status_code not in (400, 403, 422):
            return False
        return names(self._detail(error), _STREAMS)

    def _refused_stream(self, error: Exception) -> PerdureError:
        self._streams = False
        said = f"The model {self.model_name} refused to stream ({one_line(self._detail(error), 200)})."
        return unbilled(AdaptedError(f"{said} The next attempt asks for a whole reply.", retry_after=0))

    def _interrupted(self, error: Exception) -> PerdureError:
        if isinstance(error, ai.ModelTimeoutError):
            return unanswered(self.model_name, _TOO_SLOW)
        return unanswered(self.model_name, f"broke off its reply ({one_line(self._detail(error), 200)})")

    def _explained(self, error: Exception, call: Call) -> PerdureError:
        name, body = self.model_name, getattr(error, "body", None)
        if isinstance(error, ai.ModelHTTPError):
            return self._answered(error, error.status_code, call, (error.headers or {}).get("retry-after"))
        if isinstance(error, ai.ModelConnectionError) and error.phase in ("pool", "connect"):
            return unreachable(name)
        if isinstance(error, TimeoutError | ai.ModelTimeoutError):
            return unanswered(name, _TOO_SLOW)
        if isinstance(error, ai.ModelConnectionError):
            return unanswered(name, "broke off its reply")
        if isinstance(body, dict) and (inner := body.get("error")):  # A gateway has sent its 200 by then.
            code = str(inner.get("code") if isinstance(inner, dict) else "")
            return self._answered(error, int(code) if re.fullmatch(r"[45]\d\d", code) else 502, call, None)
        if isinstance(error, ai.ModelQuotaExceededError | ai.ModelRateLimitError):
            return self._answered(error, 429, call, None)
        if isinstance(error, ai.ModelContextWindowExceededError) and error.in_stream:
            return self._answered(error, 400, call, None)
        if isinstance(error, ai.ModelAuthenticationError) or type(error).__module__ == "botocore.exceptions":
            return unbilled(SettingsError(f"Cannot call {name}: {self._detail(error)} Check its credentials."))
        if isinstance(error, ai.UserError | ai.ModelRequestRejectedError | NotImplementedError):
            why, advice, _ = self._detail(error).partition("Use `OpenAIResponsesModel`")
            remedy = "Set `api_type: responses`." if advice else "Use another model."
            return unbilled(RunError(f"{name} cannot take this request: {why.strip()} {remedy}"))
        if isinstance(error, ai.ModelServerError | ai.ModelUnavailableError):
            return self._answered(error, 500, call, None)
        if isinstance(error, ai.ModelAPIError) and error.in_stream:
            return self._answered(error, 502, call, None)
        return unanswered(
            name, f"sent something other than a reply ({one_line(self._detail(error), 200)}). Check its `base_url`"
        )

    def _answered(self, error: Exception, status: int, call: Call, retry_after: str | None) -> PerdureError:
        detail = self._detail(error)
        if isinstance(error, ai.ModelQuotaExceededError) and not _RETRY_DELAY.search(detail):
            detail = f"insufficient quota. {detail}"
        retry_after = retry_after or (delay[1] if (delay := _RETRY_DELAY.search(detail)) else None)
        # A gateway's own page says nothing of what the provider behind it went on to do.
        waived = isinstance(getattr(error, "body", None), dict) and self.endpoint.waives(status)
        failure = http_failure(self.model_name, status, detail, retry_after, waived=waived)
        if not isinstance(failure, RunError) or status not in (400, 413, 422):
            return failure
        is_too_long = isinstance(error, ai.ModelContextWindowExceededError) or bool(_TOO_MUCH_INPUT.search(detail))
        if self._shrink_window(detail, call) if is_too_long else self._do_without(detail, call):
            return unbilled(AdaptedError(f"{failure} The next attempt asks for less.", retry_after=0))
        if is_too_long:
            return unbilled(RunError(f"The prompt does not fit {self.model_name}: {detail[:300]} Shorten the input."))
        return failure

    def _detail(self, error: Exception) -> str:
        body = getattr(error, "body", None)
        if isinstance(body, dict):
            body = body.get("error") or body.get("Error") or body
        detail = json.dumps(body, default=str) if isinstance(body, dict) else str(body or error)
        if not (key := self.endpoint.key):
            return detail
        if len(key) < _SHORTEST_REAL_KEY:  # A placeholder such as `x` is also a part of many words.
            return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", detail)
        return detail.replace(key, "[key]")

    def _shrink_window(self, refusal: str, call: Call) -> bool:
        """Whether the next request will be smaller for it."""
        asked = sum(message.tokens for message in call.prompt.messages) + call.worst.output_tokens
        stated = int(found[1]) if (found := _WINDOW.search(refusal)) else asked
        self._window = min(self._window, stated if stated < asked else asked * 3 // 4)
        has_turns = any(message.role == "assistant" for message in call.prompt.messages[call.prompt.opening :])
        # A thread's earlier messages are chosen to fit the window, so only a smaller window leaves more of them out.
        has_less_thread = call.prompt.opening > 2 and self._window < call.window
        return has_turns or has_less_thread or self.output_tokens(call.worst.output_tokens) < call.worst.output_tokens

    def _do_without(self, refusal: str, call: Call) -> bool:
        """Stop using what the endpoint says it lacks."""
        asked = options.settings_of(call.prompt, self.endpoint.model, frozenset())
        if lacking := options.refused(asked, refusal):
            self._lacking_options |= lacking
        elif call.prompt.tools and _NO_TOOLS.search(refusal):
            self._native_tools = False
        elif call.prompt.output_schema and _NO_SCHEMAS.search(refusal):
            self._json_schema = False
        elif _TOO_MUCH_OUTPUT.search(refusal) and not self.fixed_output:
            self._most_output = min(self._most_output, max(call.worst.output_tokens // 2, LEAST_OUTPUT_TOKENS))
            return self._most_output < call.worst.output_tokens
        else:
            return False
        return True
