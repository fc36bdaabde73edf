"""Long-term memory, as `Services.memory` gives it."""

from perdure.budget.accounts import Payer
from perdure.memory.record import Draft, Filter, Record, Scope
from perdure.memory.screening import redact, suspicion
from perdure.memory.service import Memory
from perdure.memory.tombstones import IN_REQUEST, note_use

__all__ = ["IN_REQUEST", "Draft", "Filter", "Memory", "Payer", "Record", "Scope", "note_use", "redact", "suspicion"]
