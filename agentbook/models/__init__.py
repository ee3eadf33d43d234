"""The models that agents run on: Claude, through the anthropic package, and `offline`."""
