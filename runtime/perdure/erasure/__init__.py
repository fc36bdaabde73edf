"""Forgetting: takes all that came from a target, by ownership and lineage, and nothing else."""
