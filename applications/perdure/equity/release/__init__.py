"""Earnings releases, read by the structure of their tables."""
