"""A scripted model behind each provider's protocol. Each refuses what its provider's documentation says is refused.

A script's `stop` is `length` or `refusal`. None of this has been checked against a live provider.
"""

import base64
import json
from hashlib import sha256

import botocore.session
from botocore.validate import ParamValidator

from tests.support.scripted_model import OUTPUT_TOKENS, Refuse, Say, ScriptedModel, completion, converse_reply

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
        said = self.script(asked)
        said = Say(said) if isinstance(said, str) else said
        return self.write(said, asked, len(self.requests)) if isinstance(said, Say) else said


def _found(value, key):
    """Every value under `key`, at any depth."""
    if isinstance(value, dict):
        return [value[key]] if key in value else _found(list(value.values()), key)
    return [each for item in value for each in _found(item, key)] if isinstance(value, list) else []


def _from_urls(urls):
    return [base64.b64decode(url.partition(",")[2]) for url in urls]


def _require_pairs(calls, results):
    require(len(set(calls)) == len(calls), "tool call ids must be unique")
    require(calls == results, "each tool call must be followed by its result")


class Chat(Provider):
    """As DeepSeek: it ignores `max_completion_tokens`, and wants `reasoning_content` back."""

    declared = {"_type": "openai", "model_name": "scripted"}
    limit = "max_tokens"

    def read(self, asked):
        require(self.limit in asked.body, f"{self.limit} is the only limit that is read")
        require(KEY in asked.headers.get("api-key", asked.headers.get("authorization")), "no key")
        calls = [(call["id"], each) for each in asked.messages for call in each.get("tool_calls", ())]
        for call_id, message in calls:
            require(message.get("reasoning_content") == self.thoughts.get(call_id), "Missing `reasoning_content` field")
        results = [each for each in asked.messages if each["role"] == "tool"]
        _require_pairs([call_id for call_id, _ in calls], [each["tool_call_id"] for each in results])
        require(all(isinstance(each["content"], str) for each in results), "a tool message holds only text")
        files = _found(asked.messages, "url") + _found(asked.messages, "file_data")
        return [each["content"] for each in results], _from_urls(files)

    def write(self, said, asked, number):
        reply = completion(said, INPUT_TOKENS, number)
        choice = reply["choices"][0]
        if said.stop == "refusal":
            choice |= {"finish_reason": "stop", "message": {"role": "assistant", "content": None, "refusal": said.text}}
        elif said.thinking and self.limit == "max_tokens":
            choice["message"]["reasoning_content"] = said.thinking
            self.thoughts |= {call["id"]: said.thinking for call in choice["message"].get("tool_calls", ())}
        reply["usage"]["prompt_tokens_details"] = {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITTEN}
        return reply


class Nim(Chat):
    declared = {"_type": "nim", "model_name": "nvidia/nemotron-3-super-120b-a12b"}


class Azure(Chat):
    declared = {"_type": "azure_openai", "azure_deployment": "ours", "model_name": "gpt-5-mini"}
    limit = "max_completion_tokens"

    def read(self, asked):
        require(asked.path.startswith("/openai/deployments/ours/chat/completions?api-version="), "no such deployment")
        require("max_tokens" not in asked.body, "Unsupported parameter")
        return super().read(asked)


class Responses(Provider):
    declared = {"_type": "openai", "model_name": "gpt-5.6", "api_type": "responses"}

    def read(self, asked):
        items = asked.body["input"]
        require(asked.path == "/responses" and "max_output_tokens" in asked.body, "no limit")
        require(asked.body.get("store") is False, "this organisation stores nothing")
        given = [each.get("encrypted_content") for each in items if each.get("type") == "reasoning"]
        calls = [each["call_id"] for each in items if each.get("type") == "function_call"]
        for call_id in set(calls) & self.thoughts.keys():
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
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        reply = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": asked.body["model"]}
        return reply | {"output": output, "usage": usage} | (cut if said.stop == "length" else {"status": "completed"})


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
        for message in asked.messages:
            blocks = message["content"]
            require(all(each.get("text", "-").strip() for each in blocks), "text content blocks must be non-empty")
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


class Gemini(Provider):
    declared = {"_type": "gemini", "model_name": "gemini-3-flash-preview"}

    def read(self, asked):
        require(asked.headers["x-goog-api-key"] == KEY, "API key not valid")
        require("maxOutputTokens" in asked.body["generationConfig"], "no limit")
        for content in asked.body["contents"]:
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
        for message in asked.messages:
            given = [each["signature"] for each in _found(message, "reasoningText")]
            require(set(given) <= {self.opening(asked)}, "The block is bound to a different conversation")
            for use in _found(message, "toolUse"):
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
