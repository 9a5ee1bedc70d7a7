"""Durable state in SQLite. Tables hold the truth; history is for people."""
