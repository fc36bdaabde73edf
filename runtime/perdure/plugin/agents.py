"""What an application adds to agents: event sources with their triggers, and keys."""

from perdure.agents.definition import Agent, AgentKeys, EventSource, Occurrence, PolledTrigger

__all__ = ["Agent", "AgentKeys", "EventSource", "Occurrence", "PolledTrigger"]
