"""Everything that is read from or written to disk, apart from other libraries' models."""
