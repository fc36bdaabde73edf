"""A thread's earlier messages, in a shape that every provider accepts. No I/O."""

from collections.abc import Iterator, Sequence

from perdure.llm.messages import Message, ToolCall, shorten
from perdure.personas.conversation import quoted

NO_RESULT = "There is no result yet: the call waits for a person or for money, or its run was stopped."
_NO_ANSWER = Message(role="assistant", text="(I gave no answer to that.)")


def well_formed(said: Sequence[Message], *, with_tools: bool) -> tuple[Message, ...]:
    """It begins with the user, ends with the assistant, and has each call followed by its result.

    A run that paused leaves calls with no result, and adds its results and its answer after other runs' messages.
    Without tools to call, some providers refuse any mention of a call, so then the calls are quoted.
    """
    made: list[Message] = []
    for message in _paired(said, with_tools):
        last = made[-1] if made else None
        if last is None and message.role != "user":
            continue
        if last and message.role == "user" and last.role != "assistant":
            made.append(_NO_ANSWER)
        if last and message.role == last.role == "assistant":
            message = message.model_copy(update={"text": f"{made.pop().text}\n\n{message.text}".strip()})
        made.append(message)
    return (*made, _NO_ANSWER) if made and made[-1].role != "assistant" else tuple(made)


def newest(history: Sequence[Message], tokens: int) -> tuple[Message, ...]:
    """The last exchanges that fit."""
    start, size = len(history), 0
    for place in reversed(range(len(history))):
        if (size := size + history[place].tokens) > tokens:
            break
        if history[place].role == "user":
            start = place
    return tuple(history[start:])


def shortened(message: Message, tokens: int) -> Message:
    text = shorten(message.text, tokens, " [cut here: the thread has it whole]")
    return message if text == message.text else message.model_copy(update={"text": text})


def _paired(said: Sequence[Message], with_tools: bool) -> Iterator[Message]:
    results: dict[tuple[int, str], Message] = {}
    asked_at: dict[str, int] = {}
    for place, message in enumerate(said):
        asked_at |= {call.id: place for call in message.tool_calls}
        if message.tool_call_id in asked_at:
            results[asked_at[message.tool_call_id], message.tool_call_id] = message
    taken: set[str] = set()
    for place, message in enumerate(said):
        pairs = [
            (call, results.get((place, call.id)) or Message(role="tool", text=NO_RESULT)) for call in message.tool_calls
        ]
        if pairs and with_tools:
            pairs = [
                (_unique(call, f"call{place:03}{index:02}t", taken), got) for index, (call, got) in enumerate(pairs)
            ]
            yield message.model_copy(update={"tool_calls": tuple(call for call, _ in pairs)})
            yield from (result.model_copy(update={"tool_call_id": call.id}) for call, result in pairs)
        elif pairs:
            calls = [{"tool": call.name, "arguments": call.arguments, "result": got.text} for call, got in pairs]
            yield Message(role="assistant", text=f"{message.text}\n\n{quoted('Tools that I called', calls)}".strip())
        elif message.role != "tool":
            yield message


def _unique(call: ToolCall, spare: str, taken: set[str]) -> ToolCall:
    call = call.model_copy(update={"id": spare}) if call.id in taken else call
    taken.add(call.id)
    return call
