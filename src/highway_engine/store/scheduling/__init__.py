"""What is due, and which worker does it."""
