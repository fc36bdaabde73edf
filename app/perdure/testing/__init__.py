"""Test an agent with no key, no server and no download. Installing Perdure gives pytest the fixtures in `fixtures`.

The engine, the journal, the ledger and the store are the real ones. A script stands in for the model, a loop in this
process for Temporal, and shared words for the embedding model.
"""

from perdure.testing.script import Asked, Call, Outage, ScriptedModel, call
from perdure.testing.temporary import temporary_home

__all__ = ["Asked", "Call", "Outage", "ScriptedModel", "call", "temporary_home"]
