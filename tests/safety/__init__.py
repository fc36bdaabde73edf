"""Nothing leaks, nothing happens twice, and nothing true is dropped, under default settings.

These tests use only the commands and `perdure.api`, and count outside Perdure: the requests that a scripted model
receives, the logs that tools keep, and the bytes of the home.
"""
