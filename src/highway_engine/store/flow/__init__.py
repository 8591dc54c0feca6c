"""Flow control for runs: the gates that they pass before they start, and what waits where."""
