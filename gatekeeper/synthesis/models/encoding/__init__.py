"""The reversible encoding that all models without differential privacy share."""
