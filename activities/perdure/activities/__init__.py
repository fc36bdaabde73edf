"""Temporal activities. Each unpacks its input, calls the runtime and returns."""
