"""The HTTP interface to a service."""
