"""State that the tasks of a tenant's runs share with one another."""
