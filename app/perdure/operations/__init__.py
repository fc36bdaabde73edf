"""What can be asked of one team. The HTTP API, the console and the Python client all go through these."""
