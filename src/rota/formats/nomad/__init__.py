"""Nomad's jobs, in the JSON of its API."""
