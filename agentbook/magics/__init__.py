"""The notebook face: cell syntax, the magics and completion. They parse, call the Book and show."""
