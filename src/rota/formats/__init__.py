"""One module per thing that users write, each giving model types."""
