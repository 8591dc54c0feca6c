"""Files: what is known of each, and their contents in PostgreSQL or S3."""
