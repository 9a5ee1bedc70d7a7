"""The provider for a queuing system: it makes the engine's jobs match what the core wants."""
