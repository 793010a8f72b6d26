"""The entry points: they check the input, pose a problem, fit it, and label or warn."""
