"""Starts, watches, limits and records tasks. Standard library only, and runs on Python 3.9."""
