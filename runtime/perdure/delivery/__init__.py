"""The outbox, and the places that its messages go to."""
