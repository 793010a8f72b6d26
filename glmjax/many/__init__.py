"""Batches of models with labels: many responses, groups and scans, on one engine."""
