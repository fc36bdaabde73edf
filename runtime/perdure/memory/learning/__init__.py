"""Turns what users said into short dated facts, each resting on their own words."""
