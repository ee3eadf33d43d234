"""Pictures, HTML and text. They are drawn from records, never from a Run."""
