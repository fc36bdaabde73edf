"""Reading a 10-Q or 10-K itself: its inline XBRL and its text."""
