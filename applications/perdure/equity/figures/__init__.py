"""From tagged facts to figures by fiscal quarter and year."""
