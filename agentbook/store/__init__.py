"""What a book keeps on disk."""
