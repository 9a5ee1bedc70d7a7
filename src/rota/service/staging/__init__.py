"""Sending inputs to where a job's folder is not, and bringing outputs home."""
