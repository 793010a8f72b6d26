"""Values as plain JSON, for files and for messages between processes."""
