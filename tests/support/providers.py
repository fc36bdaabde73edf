"""A scripted model behind each provider's protocol. Each refuses what its provider's documentation says is refused.

A script's `stop` is `length` or `refusal`. None of this has been checked against a live provider.
"""

import base64
import json
from hashlib import sha256

import botocore.session
from botocore.validate import ParamValidator

from tests.support.scripted_model import OUTPUT_TOKENS, Refuse, ScriptedModel, completion, converse_reply, cut

KEY = "sk-scripted-secret"
INPUT_TOKENS, CACHE_READ, CACHE_WRITTEN = 100, 40, 20


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def signature(*parts):
    return base64.b64encode(sha256(json.dumps(parts, sort_keys=True).encode()).digest()).decode()


class Provider(ScriptedModel):
    """`refused` lists the requests that it found invalid. Each request is given its `results` and `files`."""

    def __init__(self):
        super().__init__()
        self.refused = []
        self.thoughts = {}  # By the id of the call that followed each.

    def llm(self, **keys):
        return {"base_url": self.url, "api_key": KEY, "max_tokens": OUTPUT_TOKENS, **self.declared, **keys}

    def answer(self, asked):
        try:
            asked.results, asked.files = self.read(asked)
        except Invalid as invalid:
            self.refused.append(str(invalid))
            return Refuse(400, str(invalid))
        return super().answer(asked)


def _found(value, key):
    """Every value under `key`, at any depth."""
    if isinstance(value, dict):
        return [value[key]] if key in value else _found(list(value.values()), key)
    return [each for item in value for each in _found(item, key)] if isinstance(value, list) else []


def _from_urls(urls):
    return [base64.b64decode(url.partition(",")[2]) for url in urls]


def _this_turn(messages, is_answer):
    """Those after the model's last answer. The reasoning of earlier turns need not come back."""
    answers = [place for place, message in enumerate(messages) if is_answer(message)]
    return messages[answers[-1] + 1 :] if answers else messages


def _require_pairs(calls, results):
    require(len(set(calls)) == len(calls), "tool call ids must be unique")
    require(calls == results, "each tool call must be followed by its result")


class Chat(Provider):
    """As DeepSeek: it ignores `max_completion_tokens`, and wants `reasoning_content` back."""

    declared = {"_type": "openai", "model_name": "scripted"}
    limit = "max_tokens"
    reasoning = "reasoning_content"

    def read(self, asked):
        require(self.limit in asked.body, f"{self.limit} is the only limit that is read")
        require(KEY in asked.headers.get("api-key", asked.headers.get("authorization")), "no key")
        if "tools" not in asked.body:
            require(not {"tool_choice", "parallel_tool_calls"} & asked.body.keys(), "only allowed with 'tools'")
        for message in _this_turn(
            asked.messages, lambda each: each["role"] == "assistant" and "tool_calls" not in each
        ):
            for call in message.get("tool_calls", ()):
                require(
                    message.get(self.reasoning) == self.thoughts.get(call["id"]), f"Missing `{self.reasoning}` field"
                )
        calls = [call["id"] for each in asked.messages for call in each.get("tool_calls", ())]
        results = [each for each in asked.messages if each["role"] == "tool"]
        _require_pairs(calls, [each["tool_call_id"] for each in results])
        require(all(isinstance(each["content"], str) for each in results), "a tool message holds only text")
        files = _found(asked.messages, "url") + _found(asked.messages, "file_data")
        return [each["content"] for each in results], _from_urls(files)

    def write(self, said, asked, number):
        reply = completion(said, INPUT_TOKENS, number)
        choice = reply["choices"][0]
        if said.stop == "refusal":
            choice |= {"finish_reason": "stop", "message": {"role": "assistant", "content": None, "refusal": said.text}}
        elif said.thinking and self.limit == "max_tokens":
            thought = choice["message"][self.reasoning] = self.thought(said.thinking)
            self.thoughts |= {call["id"]: thought for call in choice["message"].get("tool_calls", ())}
        reply["usage"]["prompt_tokens_details"] = {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITTEN}
        return reply

    def thought(self, thinking):
        return thinking


class OpenRouter(Chat):
    """It is not among `PROVIDERS`, since Perdure tells OpenRouter by an address that a double cannot have."""

    declared = {"_type": "openai", "model_name": "acme/scripted"}
    reasoning = "reasoning_details"

    def thought(self, thinking):
        entry = {"type": "reasoning.text", "id": "r", "format": "anthropic-claude-v1", "index": 0}
        return [entry | {"text": thinking, "signature": signature(thinking)}]

    def write(self, said, asked, number):
        return super().write(said, asked, number) | {"provider": "Acme"}

    def events(self, reply, pieces, asked):
        for event in super().events(reply, pieces, asked):
            yield event | {"provider": "Acme"} if isinstance(event, dict) else event


class Nim(Chat):
    declared = {"_type": "nim", "model_name": "nvidia/nemotron-3-super-120b-a12b"}


class Azure(Chat):
    declared = {"_type": "azure_openai", "azure_deployment": "ours", "model_name": "gpt-5-mini"}
    limit = "max_completion_tokens"

    def read(self, asked):
        require(asked.path.startswith("/openai/deployments/ours/chat/completions?api-version="), "no such deployment")
        require("max_tokens" not in asked.body, "Unsupported parameter")
        require(len(asked.body.get("stop", ())) <= 4, "Invalid 'stop': array too long")
        return super().read(asked)


class Responses(Provider):
    declared = {"_type": "openai", "model_name": "gpt-5.6", "api_type": "responses"}

    def read(self, asked):
        items = asked.body["input"]
        require(asked.path == "/responses" and "max_output_tokens" in asked.body, "no limit")
        require(asked.body.get("store") is False, "this organisation stores nothing")
        given = [each.get("encrypted_content") for each in items if each.get("type") == "reasoning"]
        calls = [each["call_id"] for each in items if each.get("type") == "function_call"]
        require(not {"stop", "seed", "presence_penalty", "frequency_penalty"} & asked.body.keys(), "Unknown parameter")
        # A call that is sent with its item's id is tied to its reasoning, in whichever turn it was made.
        tied = _this_turn(items, lambda each: each.get("role") == "assistant") + [
            each for each in items if "id" in each
        ]
        for call_id in {each.get("call_id") for each in tied} & self.thoughts.keys():
            require(self.thoughts[call_id] in given, "function_call was provided without its required reasoning item")
        results = [each for each in items if each.get("type") == "function_call_output"]
        _require_pairs(calls, [each["call_id"] for each in results])
        files = _found(items, "image_url") + _found(items, "file_data")
        return [json.dumps(each["output"]) for each in results], _from_urls(files)

    def write(self, said, asked, number):
        output, sealed = [], signature(said.thinking, number)
        if said.thinking:
            output.append({"type": "reasoning", "id": f"rs_{number}", "summary": []})
            if "reasoning.encrypted_content" in asked.body.get("include", ()):
                output[0]["encrypted_content"] = sealed
        if said.text:
            text = {"type": "output_text", "text": said.text, "annotations": []}
            content = {"type": "refusal", "refusal": said.text} if said.stop == "refusal" else text
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            output.append(message | {"content": [content]})
        for index, (name, given) in enumerate(said.calls):
            ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
            output.append({"type": "function_call", "name": name, "arguments": json.dumps(given), **ids})
            self.thoughts |= {ids["call_id"]: sealed} if said.thinking else {}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITTEN},
            "output_tokens": said.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 5},
            "total_tokens": INPUT_TOKENS + said.output_tokens,
        }
        short = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        reply = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": asked.body["model"]}
        return (
            reply | {"output": output, "usage": usage} | (short if said.stop == "length" else {"status": "completed"})
        )

    def events(self, reply, pieces, asked):
        for number, (kind, fields) in enumerate(self._events(reply, pieces)):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _events(self, reply, pieces):
        begun = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield "created", {"response": begun}
        yield "in_progress", {"response": begun}
        for index, item in enumerate(reply["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            yield "output_item.added", {"output_index": index, "item": item | empty}
            if item["type"] == "message":
                yield from self._content_events(item["content"][0], pieces, place | {"content_index": 0})
            elif item["type"] == "function_call":
                for piece in cut(item["arguments"]):
                    yield "function_call_arguments.delta", place | {"delta": piece}
                yield "function_call_arguments.done", place | {"arguments": item["arguments"], "name": item["name"]}
            yield "output_item.done", {"output_index": index, "item": item}
        yield reply["status"], {"response": reply}

    def _content_events(self, part, pieces, place):
        kind = part["type"]
        key, extra = ("refusal", {}) if kind == "refusal" else ("text", {"logprobs": []})
        part[key] = ""
        yield "content_part.added", place | {"part": dict(part)}
        for piece in pieces:
            part[key] += piece
            yield f"{kind}.delta", place | extra | {"delta": piece}
        yield f"{kind}.done", place | extra | {key: part[key]}
        yield "content_part.done", place | {"part": part}


def _uncached(value):
    """Cache markers move from turn to turn, and are no part of what a signature covers."""
    if isinstance(value, dict):
        return {key: _uncached(each) for key, each in value.items() if key != "cache_control"}
    if isinstance(value, list):
        return [_uncached(each) for each in value if not (isinstance(each, dict) and "cachePoint" in each)]
    return value


class Anthropic(Provider):
    """A signature covers the system prompt, the tools and the first message."""

    declared = {"_type": "anthropic", "model_name": "claude-opus-5-5"}

    def sign(self, thinking, asked):
        return signature(thinking, _uncached([asked.body["system"], asked.body.get("tools"), asked.messages[0]]))

    def read(self, asked):
        require(
            KEY in asked.headers.get("x-api-key", asked.headers.get("authorization")) and "max_tokens" in asked.body,
            "max_tokens: Field required",
        )
        binding = asked.body.get("thinking", {}).get("block_binding", {})
        require(asked.body.get("temperature", 0) <= 1, "temperature: range: 0..1")
        require(
            all(map(str.strip, asked.body.get("stop_sequences", ()))), "each stop sequence must contain non-whitespace"
        )
        current = _this_turn(asked.messages, lambda each: each["role"] == "assistant" and not _found(each, "input"))
        for message in asked.messages:
            blocks = message["content"]
            require(all(each.get("text", "-").strip() for each in blocks), "text content blocks must be non-empty")
            if message not in current and not _found(blocks, "thinking"):
                continue
            for thought in (self.thoughts[each["id"]] for each in blocks if each.get("id") in self.thoughts):
                require(blocks[0].get("thinking") == thought, "an assistant message must start with its thinking block")
                is_fresh = blocks[0]["signature"] == self.sign(thought, asked)
                drops = binding.get("prefix_mismatch_behavior") == "drop_block"
                require(is_fresh or drops, "The block is bound to a different conversation")
        blocks = [each for message in asked.messages for each in message["content"]]
        results = [each for each in blocks if each["type"] == "tool_result"]
        calls = [each["id"] for each in blocks if each["type"] == "tool_use"]
        _require_pairs(calls, [each["tool_use_id"] for each in results])
        files = [base64.b64decode(each["data"]) for each in _found(blocks, "source")]
        return [json.dumps(each["content"]) for each in results], files

    def write(self, said, asked, number):
        content = [{"type": "text", "text": said.text}] * bool(said.text)
        for index, (name, given) in enumerate(said.calls):
            content.append({"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": given})
            self.thoughts |= {content[-1]["id"]: said.thinking} if said.thinking else {}
        if said.thinking:
            signed = self.sign(said.thinking, asked)
            content.insert(0, {"type": "thinking", "thinking": said.thinking, "signature": signed})
        usage = {
            "input_tokens": INPUT_TOKENS - CACHE_READ - CACHE_WRITTEN,
            "cache_read_input_tokens": CACHE_READ,
            "cache_creation_input_tokens": CACHE_WRITTEN,
            "output_tokens": said.output_tokens,
        }
        stop = {"length": "max_tokens"}.get(said.stop, said.stop) or ("tool_use" if said.calls else "end_turn")
        reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": asked.body["model"]}
        return reply | {"content": content, "stop_reason": stop, "usage": usage}

    def events(self, reply, pieces, asked):
        begun = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": reply | begun}
        yield {"type": "ping"}
        for index, block in enumerate(reply["content"]):
            if block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": piece} for piece in cut(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            elif block["type"] == "tool_use":
                empty, written = {"input": {}}, json.dumps(block["input"], separators=(",", ":"))
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *cut(written)]]
            else:
                empty, deltas = {"text": ""}, ({"type": "text_delta", "text": piece} for piece in pieces)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": reply["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


class Gemini(Provider):
    declared = {"_type": "gemini", "model_name": "gemini-3-flash-preview"}

    def read(self, asked):
        require(asked.headers["x-goog-api-key"] == KEY, "API key not valid")
        require("maxOutputTokens" in asked.body["generationConfig"], "no limit")
        require(len(asked.body["generationConfig"].get("stopSequences", ())) <= 5, "too many stop sequences")
        contents = asked.body["contents"]
        for content in _this_turn(contents, lambda each: each["role"] == "model" and not _found(each, "functionCall")):
            if calls := [part for part in content["parts"] if "functionCall" in part]:
                signed = base64.urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
                require(signed in self.thoughts, "Function call is missing a thought_signature")
        results = [json.dumps(each["response"]) for each in _found(asked.body["contents"], "functionResponse")]
        require(len(results) == len(_found(asked.body["contents"], "functionCall")), "each call needs a response")
        files = _found(asked.body["contents"], "inlineData") + _found(asked.body["contents"], "inline_data")
        return results, [base64.urlsafe_b64decode(each["data"]) for each in files]

    def write(self, said, asked, number):
        parts = [{"text": said.thinking, "thought": True}] * bool(said.thinking) + [{"text": said.text}] * bool(
            said.text
        )
        for index, (name, given) in enumerate(said.calls):
            parts.append({"functionCall": {"name": name, "args": given}})
            if index == 0:
                parts[-1]["thoughtSignature"] = signed = signature(said.thinking, number)
                self.thoughts[base64.b64decode(signed)] = said.thinking
        stop = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(said.stop, said.stop) or "STOP"
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": stop}
        if stop == "CONTINUATION":
            candidate["continuationToken"] = signature(number)
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": CACHE_READ,
            "candidatesTokenCount": said.output_tokens - 5,
            "thoughtsTokenCount": 5,
        }
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.declared["model_name"]}

    def events(self, reply, pieces, asked):
        """Text comes in pieces and each call whole. Only the last chunk counts the output."""
        (candidate,) = reply["candidates"]
        so_far = reply | {"usageMetadata": {"promptTokenCount": INPUT_TOKENS}}
        for part in candidate["content"]["parts"]:
            texts = cut(part["text"]) if part.get("thought") else pieces
            for sent in (part | {"text": text} for text in texts) if "text" in part else [part]:
                yield so_far | {"candidates": [{"content": {"role": "model", "parts": [sent]}}]}
        yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]}


class Bedrock(Provider):
    """Claude through Converse. Thinking may be left out, but not be sent stale."""

    declared = {"_type": "aws_bedrock", "model_name": "us.anthropic.claude-opus-5-5", "region_name": "us-east-1"}

    def __init__(self):
        super().__init__()
        self.converse = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")

    def opening(self, asked):
        return signature(_uncached([asked.body["system"], asked.body.get("toolConfig"), asked.messages[0]]))

    def read(self, asked):
        report = ParamValidator().validate({"modelId": "m", **asked.body}, self.converse.input_shape)
        require(not report.has_errors(), report.generate_report())
        require(asked.headers["authorization"].startswith("AWS4-HMAC-SHA256"), "unsigned")
        roles = [message["role"] for message in asked.messages]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate")
        require(all(text.strip() for text in _found(asked.messages, "text")), "text is blank")
        require("toolConfig" in asked.body or not _found(asked.messages, "toolUse"), "toolConfig must be defined")
        require(asked.body["inferenceConfig"].get("temperature", 0) <= 1, "temperature must be at most 1")
        current = _this_turn(asked.messages, lambda each: each["role"] == "assistant" and not _found(each, "toolUse"))
        for message in asked.messages:
            given = [each["signature"] for each in _found(message, "reasoningText")]
            require(set(given) <= {self.opening(asked)}, "The block is bound to a different conversation")
            for use in _found(message, "toolUse") if message in current else ():
                require(given or self.thoughts.get(use["toolUseId"]) != self.opening(asked), "thinking is missing")
        results = _found(asked.messages, "toolResult")
        _require_pairs(
            *([each["toolUseId"] for each in found] for found in (_found(asked.messages, "toolUse"), results))
        )
        return [json.dumps(each["content"]) for each in results], list(
            map(base64.b64decode, _found(asked.body, "bytes"))
        )

    def write(self, said, asked, number):
        reply = converse_reply(said, INPUT_TOKENS - CACHE_READ - CACHE_WRITTEN, number)
        reply["stopReason"] = {"length": "max_tokens", "refusal": "content_filtered"}.get(
            said.stop, reply["stopReason"]
        )
        reply["usage"] |= {"cacheReadInputTokens": CACHE_READ, "cacheWriteInputTokens": CACHE_WRITTEN}
        if said.thinking:
            content, signed = reply["output"]["message"]["content"], self.opening(asked)
            self.thoughts |= {use["toolUseId"]: signed for use in _found(content, "toolUse")}
            content.insert(0, {"reasoningContent": {"reasoningText": {"text": said.thinking, "signature": signed}}})
        return reply


PROVIDERS = [Chat, Nim, Azure, Responses, Anthropic, Gemini, Bedrock]
