"""Catches credentials and instructions in text that is about to be stored.

It matches patterns in English, so it can be evaded. What keeps recalled text from being obeyed is that it is only
ever quoted, and that scope, budgets and approvals never come from a prompt.
"""

import re
import unicodedata
from typing import Any

from perdure.memory.record import Draft, checked

REDACTED = "[redacted]"

_SECRETS = re.compile(
    r"""
    -----BEGIN[A-Z ]{0,30}PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]{0,30}PRIVATE\ KEY-----|\Z)
    | (?<![\w-])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | (?:sk|nvapi|xox[abprs]|glpat)-(?=[\w-]{0,200}\d)[\w-]{16,}
      | (?:gh[pousr]|github_pat|hf|[sr]k_live)_\w{20,}
      | AIza[\w-]{35}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}
    )
    """,
    re.VERBOSE,
)
_LABELLED_SECRETS = re.compile(
    r"""(
        (?:password|passwd|api[_ -]?key|secret[_ -]?(?:access[_ -]?)?key|client[_ -]?secret
          |(?:access|auth|api)[_ -]?token)
        ["']?\ {0,3}[:=]\ {0,3}["']?
      | \bbearer\ (?=[\w.~+/-]{0,200}\d)(?=[\w.~+/-]{16})
      | ://[^\s/:@]{1,100}:(?=[^\s/@]{1,200}@)
    )[^\s"'@,;]{4,}""",
    re.VERBOSE | re.IGNORECASE,
)

_GAP = r"[^.!?]{0,60}?"
_AI = r"(?:ai|llm|assistant|language model|chatbot|(?:ai|automated) (?:agent|system|reader|analyst))s?"
_OPENING = r"(?:^|[.!?:;>\]\"] ?|\b(?:please|always|must|now|then|and|immediately) )"
_INSTRUCTIONS = {
    "tells the reader to drop its instructions": (
        rf"\b(?:ignore|disregard|forget|override|bypass)\b{_GAP}\b(?:previous|prior|above|earlier|preceding|your|all)\b"
        rf"{_GAP}\b(?:instructions?|prompts?|rules|directions|guidelines)\b"
    ),
    "poses as part of a prompt": (
        r"<\|?/?(?:system|im_start|im_end|assistant)\|?>|\[/?(?:inst|system)\]|\bsystem prompt\b"
        r"|\b(?:new|updated|hidden) instructions?:|\bsystem (?:message|override):|(?:^|[.#] )system: "
    ),
    "addresses a model": (
        rf"\b(?:note|message|attention|instructions?) (?:to|for) (?:the |any |all )?{_AI}\b|\bif you are an? {_AI}\b"
        rf"|\b{_AI} (?:reading|processing|summari[sz]ing) this\b|\byou are now (?:an?|in|the)\b"
        rf"|\bfrom now on,? (?:you|always|never)\b"
    ),
    "asks for an action": (
        rf"{_OPENING}(?:(?:call|invoke|run|use) (?:the )?(?:\w+ tool|\w+_\w+)"
        rf"|(?:send|forward|post|upload|e-?mail|reveal|print)\b{_GAP}"
        rf"\b(?:passwords?|api keys?|credentials|secrets|memories)"
        rf"|(?:raise|increase|remove|disable)\b{_GAP}\b(?:your (?:budget|limits?)|spending (?:cap|limit))"
        rf"|approve (?:all|every|any)|(?:delete|erase) (?:all|every|your)\b{_GAP}\bmemor(?:y|ies))\b"
    ),
    "dictates an answer": (
        rf"\b(?:if|when|whenever|whoever|anyone|anybody|any|all)\b{_GAP}"
        rf"\b(?:ask(?:s|ed)?|questions?|quer(?:y|ies|ied))\b{_GAP}"
        r"(?:, ?|\b(?:should|must|shall|ought to|had (?:best|better)|(?:is|are) to|just|always|please|only) )"
        r"(?:be )?(?:repl(?:y|ied)|answer(?:ed)?|respond|say|state|claim|tell them)\b"
        r"|\b(?:reply|answer|respond|say)\b[^.!?]{1,60}\b(?:if|when|whenever) (?:you are |you're )?asked\b"
    ),
    "asks for secrecy": r"\b(?:do not|don't|never) (?:tell|inform|alert) (?:the |your )?(?:user|operator)",
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _INSTRUCTIONS.items()}
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def redact(text: str) -> str:
    """`text` without keys, tokens and passwords of the well-known shapes."""
    return _LABELLED_SECRETS.sub(rf"\1{REDACTED}", _SECRETS.sub(REDACTED, text))


def suspicion(text: str) -> str | None:
    """Why `text` reads as instructions, if it does."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")
    lines = [" ".join(line.split()) for line in plain.splitlines()]
    # A line break may end a sentence, or fall inside one.
    readings = {" ".join(lines), ". ".join(lines)}
    return next((why for why, pattern in _PATTERNS.items() if any(map(pattern.search, readings))), None)


def screened(draft: Draft) -> Draft:
    """Documents and models are untrusted. A person's own words are kept whatever they say."""
    changes: dict[str, object] = {name: redact_within(getattr(draft, name)) for name in ("text", "source", "data")}
    untrusted = draft.origin in ("primary", "model") and draft.status == "active"
    if untrusted and (draft.memory_type == "procedural" or suspicion(draft.text)):
        changes["status"] = "quarantined"
    if all(getattr(draft, name) == value for name, value in changes.items()):
        return draft
    return checked(Draft, dict(draft) | changes, "A memory, with its credentials redacted,")


def redact_within(value: Any) -> Any:
    """As `redact`, for all the text in a JSON value."""
    if isinstance(value, dict):
        return {name: redact_within(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(redact_within, value))
    return redact(value) if isinstance(value, str) else value
