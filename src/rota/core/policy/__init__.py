"""Decisions. A policy reads the state and proposes; it never changes a task."""
