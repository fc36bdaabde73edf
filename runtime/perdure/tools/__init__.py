"""Typed Python functions as tools, and how a process finds one again by its name."""
