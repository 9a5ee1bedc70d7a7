"""The lifecycle of jobs: events in, changes and effects out. It has no clock and does no I/O."""
