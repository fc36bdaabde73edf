"""Retrieval recall on the sets in `../shared`, beside simpler methods and Mem0."""
