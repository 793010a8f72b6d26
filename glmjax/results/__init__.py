"""What users get back: labelled results, their tables and their summaries."""
