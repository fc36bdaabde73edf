"""Comparing periods and finding what matters in them."""
