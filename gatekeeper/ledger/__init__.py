"""The hash-chained history of a site."""
