"""Agents: what wakes them, and the runs that they start."""
