"""Who the patients are: their tables, clinical rules and opt-outs."""
