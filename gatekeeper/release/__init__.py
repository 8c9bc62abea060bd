"""After the decision: publishing, sign-off, verifying and withdrawal."""
