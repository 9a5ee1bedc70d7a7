"""The web pages. Nothing here is imported until one is asked for."""
