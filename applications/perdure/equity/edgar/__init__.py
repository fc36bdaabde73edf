"""Reading EDGAR, live or from a folder."""
