"""Fetch mode: HTCondor's idle slots come for pilots, and nothing goes through its queue."""
