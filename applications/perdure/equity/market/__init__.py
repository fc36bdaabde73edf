"""Prices and news, which are optional and come from outside EDGAR."""
