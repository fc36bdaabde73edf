"""Threads, timers, questions, delegates and hosted agents, through `perdure.testing` and `perdure.api`."""
