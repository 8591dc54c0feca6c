"""What model calls have cost, and the limits on tenants and their users."""
