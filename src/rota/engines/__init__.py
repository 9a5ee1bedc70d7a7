"""Adapters for queuing systems, and the shell that reaches them. Start at `interface`."""
