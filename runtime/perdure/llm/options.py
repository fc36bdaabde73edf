"""Turns a prompt's options into the settings that one endpoint can take."""

import re
from typing import Any

from pydantic_ai.models import Model

from perdure.llm.failures import names
from perdure.llm.messages import Prompt

_MOST_STOPS = {"openai": 4, "azure": 4, "google": 5}
# They refuse a temperature over 1, and a stop sequence that is only white space.
_STRICTER = ("anthropic", "bedrock")

_LACKS = re.compile(
    r"unsupported|(not|n't) (be )?(support|permit|allow|enable)|unknown|unrecogni[sz]ed|unexpected", re.IGNORECASE
)
# Each setting, as the providers spell it in a refusal.
_SPELLINGS = {
    "temperature": r"temperature",
    "top_p": r"top_?p",
    "seed": r"seed",
    "presence_penalty": r"presence_?penalty|penalty",
    "frequency_penalty": r"frequency_?penalty|penalty",
    "stop_sequences": r"stop(_?sequences)?",
    "parallel_tool_calls": r"parallel_tool_calls|disable_parallel_tool_use",
    "tool_choice": r"tool[_ ]?choice",
}


def settings_of(prompt: Prompt, model: Model, lacking: frozenset[str]) -> dict[str, Any]:
    """Pydantic AI's settings for the prompt's options, without those that `model` cannot take or is `lacking`."""
    options = prompt.options
    settings = options.model_dump(exclude_none=True, exclude={"stop", "tool"})
    stops = [stop for stop in options.stop or () if stop]
    if model.system in _STRICTER:
        stops = [stop for stop in stops if stop.strip()]
        if options.temperature is not None:
            settings["temperature"] = min(options.temperature, 1.0)
    if stops:
        settings["stop_sequences"] = stops[: _MOST_STOPS.get(model.system)]
    if options.tool:
        settings["tool_choice"] = [options.tool]
    left_out = lacking | model.unsupported_settings
    if not prompt.tools:
        left_out |= {"tool_choice", "parallel_tool_calls"}
    return {name: value for name, value in settings.items() if name not in left_out}


def refused(settings: dict[str, Any], refusal: str) -> frozenset[str]:
    """Those of `settings` that an endpoint says it lacks. A value out of range is the caller's to put right."""
    if not _LACKS.search(refusal):
        return frozenset()
    return frozenset(name for name in settings if names(refusal, _SPELLINGS[name]))
