"""Backups of a home. They are made and restored by a command, never by the server."""
