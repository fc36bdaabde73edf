"""Writing the note."""
