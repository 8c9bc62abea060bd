"""The officer's desk: the sign-off commands and the ledger, as pages in a browser."""
