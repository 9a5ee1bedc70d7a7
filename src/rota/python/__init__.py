"""The Python API. What is public in it is what `rota` exports."""
