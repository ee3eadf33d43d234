"""Claude Code's transcripts. Their format is internal and shifts, so reading is lenient."""
