"""The site folder, its keys, and the signatures on a report."""
