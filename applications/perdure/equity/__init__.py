"""Equity coverage: EDGAR, figures, analysis and notes."""
