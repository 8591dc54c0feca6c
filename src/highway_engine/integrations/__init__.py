"""Makes other frameworks' agents durable. Each adapter imports its framework only when used."""
