"""The analyst's own view of a company, and how results stand against it."""
