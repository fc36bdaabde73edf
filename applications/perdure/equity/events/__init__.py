"""Filings other than reports and releases: 8-Ks, Form 4s and 6-Ks."""
