"""The tools that agents call, apart from delegation."""
