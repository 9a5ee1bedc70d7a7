"""One fair queue for all of a lab's machines and clusters."""

__version__ = "0.1.0"
