"""NAT's `MemoryEditor` over Perdure's memory. Every call runs in a thread, so none blocks the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from nat.plugin_api import MemoryEditor, MemoryItem
from perdure.core.errors import InputError
from perdure.memory.attribution import attribution
from perdure.memory.record import Draft, Filter, Hit, Scope, checked
from perdure.memory.screening import suspicion
from perdure.memory.selection import as_news
from perdure.memory.service import MAX_TOP_K, Memory
from perdure.memory.statements import only_asks

_IDENTITY = ("team_id", "user_id", "agent_id")
_DESCRIPTIVE = ("ticker", "memory_type", "subject", "thread", "source", "importance", "known_at", "expires_at")
_KEPT_CONVERSATION_BYTES = 6000


class Editor(MemoryEditor):  # type: ignore[misc]
    def __init__(self, memory: Memory, *, team_id: str, agent_id: str | None, trust_metadata: bool) -> None:
        self._memory = memory
        self._identity = {"team_id": team_id, "agent_id": agent_id}
        self._trust_metadata = trust_metadata

    async def add_items(self, items: list[MemoryItem], **kwargs: Any) -> None:
        """Options that mean nothing here are ignored, since `auto_memory_agent` passes on whatever it was given."""
        drafts = defaultdict(list)
        for item in items:
            if text := _text(item):
                options = self._options(item, kwargs)
                drafts[self._scope(options)].append(_draft(item, text, options))
        for scope, own in drafts.items():
            await asyncio.to_thread(self._add, scope, own)

    async def search(self, query: str, top_k: int = 5, **kwargs: Any) -> list[MemoryItem]:
        """Searches the user's own memories and the team's shared ones."""
        narrowing = {name: value for name, value in kwargs.items() if name in Filter.model_fields and name != "user_id"}
        hits = await asyncio.to_thread(
            self._memory.search,
            self._scope(kwargs),
            query,
            filter=checked(Filter, _given(narrowing), "The search"),
            top_k=top_k + (0 < top_k < MAX_TOP_K),
            max_tokens=kwargs.get("max_tokens"),
            admit=lambda record: not only_asks(record.text),
        )
        # `auto_memory_agent` stores a request just before it searches for it, and the echo would take the best place.
        hits.sort(key=lambda hit: hit.record.text == f"user: {query}")
        return [_item(hit) for hit in hits[:top_k]]

    async def remove_items(self, **kwargs: Any) -> None:
        """Unlike the other two, this refuses an option that it does not know: ignoring one would delete too much."""
        conditions = _given(kwargs)
        if not conditions.keys() & {*_IDENTITY, "memory_id"}:
            raise InputError("remove_items needs a scope. Give user_id, agent_id, team_id or memory_id.")
        scope = self._scope(conditions)
        key = conditions.pop("memory_id", None)
        if conditions.pop("team_id", None) and not conditions and key is None:
            conditions["is_shared"] = True
        filter = checked(Filter, conditions, "The removal")
        await asyncio.to_thread(self._memory.remove, scope, filter, keys=None if key is None else [str(key)])

    def _add(self, scope: Scope, drafts: list[Draft]) -> None:
        self._memory.add(scope, as_news(self._memory, scope, drafts))

    def _scope(self, options: Mapping[str, Any]) -> Scope:
        return checked(Scope, self._identity | _given({name: options.get(name) for name in _IDENTITY}), "The scope")

    def _options(self, item: MemoryItem, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        # A model writes the metadata when it calls NAT's `add_memory` tool, so metadata must not choose who may read.
        granted = {"team_id": self._identity["team_id"], "is_shared": False} | _given(kwargs)
        for name in ("team_id", "is_shared"):
            if item.metadata.get(name) not in (None, granted[name]) and not self._trust_metadata:
                raise InputError(
                    f"An item's metadata cannot set {name}. Pass it to add_items, or set `trust_metadata: true` if no "
                    "model writes the metadata."
                )
        return _given(item.metadata) | _given(kwargs) | {"user_id": item.user_id}


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _text(item: MemoryItem) -> str:
    """Empty for a conversation in which nothing was said, as when a model's reply is blank."""
    if item.memory and item.memory.strip():
        return str(item.memory)
    if not item.conversation:
        raise InputError("An item has neither `memory` nor `conversation`. Give one of them.")
    spoken = (turn for turn in item.conversation if turn.get("content", "").strip())
    return "\n".join(f"{turn.get('role', 'user')}: {turn['content']}" for turn in spoken)


def _draft(item: MemoryItem, text: str, options: Mapping[str, Any]) -> Draft:
    data = {"metadata": to_jsonable_python(item.metadata, fallback=str)}
    if item.conversation and len(to_json(item.conversation)) <= _KEPT_CONVERSATION_BYTES:
        data["conversation"] = item.conversation
    said_by_model = {turn.get("role") for turn in item.conversation or ()} == {"assistant"}
    fields = {name: options[name] for name in (*_DESCRIPTIVE, "is_shared") if name in options}
    fields |= {"text": text, "tags": item.tags, "data": data, "origin": "model" if said_by_model else "user"}
    # Nothing says who wrote an item: a model calls `add_memory`, and a user's turn may hold a fetched page.
    fields["status"] = "quarantined" if suspicion(text) else "active"
    return checked(Draft, fields, "An item")


def _item(hit: Hit) -> MemoryItem:
    record = hit.record
    stored = record.model_dump(mode="json", include={*_DESCRIPTIVE, *_IDENTITY, "is_shared"}, exclude_none=True)
    stored |= attribution(record)
    stored |= {"stale": True} if hit.stale else {}
    stored |= {"conflicts_with": [each.text for each in hit.conflicts]} if hit.conflicts else {}
    metadata = record.data.get("metadata")
    return MemoryItem(
        memory=record.text,
        conversation=record.data.get("conversation"),
        user_id=record.user_id or "",
        tags=list(record.tags),
        metadata={**(metadata if isinstance(metadata, dict) else {}), **stored, "memory_id": record.key},
        similarity_score=hit.score,
    )
