"""Private checkouts, and the way of their changes back to the user."""
