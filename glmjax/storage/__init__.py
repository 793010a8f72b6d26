"""Fits as JSON files, which hold neither rows nor code. `docs/saving.md` gives the format."""
