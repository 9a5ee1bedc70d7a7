"""Joins a runner on a cluster's node, or on a spare machine, to its server through a mailbox."""
