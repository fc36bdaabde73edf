"""The web console: pages that the server renders, with a few scripts of its own and nothing from elsewhere."""
