"""Talking to a server, and starting one on first use."""
