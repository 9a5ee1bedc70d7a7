"""One fair queue for all of a lab's machines and clusters."""
