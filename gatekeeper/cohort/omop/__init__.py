"""The OMOP Common Data Model as linked tables: its fields, its vocabulary and its release."""
