"""Patients with their histories: visits, and the tables that are linked to them."""
