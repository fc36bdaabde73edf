"""Tool calls as schema-constrained JSON, for endpoints that have none of their own."""

import json
import re
from typing import Any

from perdure.llm.messages import Message, Prompt, Reply, ToolCall

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


def parse_json(text: str) -> Any:
    """The JSON in a reply, which models like to wrap in a code fence. Raises ValueError if there is none."""
    try:
        try:
            return json.loads(text)
        except ValueError:
            if fenced := _FENCED.search(text):
                return json.loads(fenced[1])
            raise
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_json_prompt(prompt: Prompt) -> Prompt:
    listing = "\n".join(f"- {tool.name}: {tool.description} {json.dumps(tool.parameters)}" for tool in prompt.tools)
    rules = (
        f"\n\nYour tools:\n{listing}\nReply with one JSON object: "
        '{"tool": NAME, "arguments": {...}} to use a tool, or {"answer": ...} when you are done.'
    )
    messages = with_calls_as_text(prompt).messages
    has_system = messages[0].role == "system"
    system, rest = (messages[0].text, messages[1:]) if has_system else ("", messages)
    # A reference such as `#/$defs/X` is looked up from the root, so the definitions move there.
    parts = [tool.parameters for tool in prompt.tools] + [prompt.output_schema or {}]
    definitions = {name: schema for part in parts for name, schema in part.get("$defs", {}).items()}
    options = prompt.options
    allowed = [tool for tool in prompt.tools if options.tool in (None, tool.name)]
    choices = [_object(tool={"const": tool.name}, arguments=tool.parameters) for tool in allowed]
    if not options.tool and options.tool_choice != "required":
        answer = _object(answer=prompt.output_schema or {"type": "string"})
        choices = [answer] if options.tool_choice == "none" else [*choices, answer]
    return Prompt(
        messages=(Message(role="system", text=system + rules), *rest),
        output_schema={"anyOf": choices, **({"$defs": definitions} if definitions else {})},
        opening=prompt.opening + (not has_system),
        options=options,
    )


def with_calls_as_text(prompt: Prompt) -> Prompt:
    """With its tool calls and their results written out as ordinary messages."""
    return prompt.model_copy(update={"messages": tuple(map(_as_text, prompt.messages))})


def from_json_reply(reply: Reply) -> Reply:
    try:
        said = parse_json(reply.text)
    except ValueError:
        return reply.model_copy(update={"stop": "malformed"}) if reply.text.lstrip().startswith("{") else reply
    if isinstance(said, dict) and isinstance(said.get("tool"), str):
        call = ToolCall(id="", name=said["tool"], arguments=json.dumps(said.get("arguments", {})))
        return reply.model_copy(update={"text": "", "tool_calls": (call,)})
    if isinstance(said, dict) and "answer" in said:
        answer = said["answer"]
        return reply.model_copy(update={"text": answer if isinstance(answer, str) else json.dumps(answer)})
    return reply


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _as_text(message: Message) -> Message:
    if message.role == "tool":
        return Message(role="user", text=f"The tool returned:\n{message.text}", attachments=message.attachments)
    calls = [f'{{"tool": {json.dumps(call.name)}, "arguments": {call.arguments}}}' for call in message.tool_calls]
    return Message(role=message.role, text="\n".join(calls)) if calls else message
