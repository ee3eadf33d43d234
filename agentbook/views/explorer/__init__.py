"""The interactive view. Python works out all that it shows, so that a click needs no kernel."""
