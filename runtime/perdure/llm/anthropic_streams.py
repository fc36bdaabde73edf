"""Anthropic's streams as gateways send them. Importing this needs Anthropic's SDK."""

from collections.abc import Iterator
from typing import Any

from anthropic.types.beta import BetaMessageDeltaUsage, BetaUsage
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models.anthropic import AnthropicModel


class LenientAnthropicModel(AnthropicModel):
    async def _process_streamed_response(self, *args: Any, **kwargs: Any) -> Any:
        """Pydantic AI fails on an event with no usage, and the reply would be lost. A zero reads as unmeasured."""
        stream: Any = await super()._process_streamed_response(*args, **kwargs)
        map_event = stream._map_event

        def with_usage(event: Any) -> Iterator[ModelResponseStreamEvent]:
            if event.type == "message_start" and event.message and event.message.usage is None:
                event.message.usage = BetaUsage(input_tokens=0, output_tokens=0)
            elif event.type == "message_delta" and event.usage is None:
                event.usage = BetaMessageDeltaUsage(output_tokens=0)
                stream.usage.output_tokens = 0  # The first event counted only the first token.
            yield from map_event(event)

        stream._map_event = with_usage
        return stream
