"""All of one caller's operations."""

from perdure.operations.agents import AgentOperations, EventOperations
from perdure.operations.base import Caller, Operations
from perdure.operations.budget import BudgetOperations
from perdure.operations.definitions import PersonaOperations
from perdure.operations.inbox import InboxOperations
from perdure.operations.memory import MemoryOperations
from perdure.operations.runs import ApprovalOperations, RunOperations
from perdure.operations.threads import ThreadOperations, TimerOperations
from perdure.operations.tokens import TokenOperations


class Team:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.runs = RunOperations(caller)
        self.approvals = ApprovalOperations(caller)
        self.inbox = InboxOperations(caller)
        self.threads = ThreadOperations(caller)
        self.timers = TimerOperations(caller)
        self.personas = PersonaOperations(caller)
        self.agents = AgentOperations(caller)
        self.events = EventOperations(caller)
        self.budget = BudgetOperations(caller)
        self.memory = MemoryOperations(caller)
        self.tokens = TokenOperations(caller)


GROUPS = tuple(Operations.__subclasses__())
