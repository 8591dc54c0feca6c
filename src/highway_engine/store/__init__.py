"""All SQL. `store.store.Store` is the way in."""
