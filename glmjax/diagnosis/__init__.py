"""Why a maximum may be missing or not unique: rank, separation and limits at infinity."""
