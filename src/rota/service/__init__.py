"""The loop that joins the core, the store, runners and hooks, and the answers it gives."""
