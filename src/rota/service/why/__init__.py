"""`rota why`: the core's own refusals and records, put into a few plain lines."""
