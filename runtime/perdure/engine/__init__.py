"""Runs, their stages and their steps. It knows nothing of Temporal."""
