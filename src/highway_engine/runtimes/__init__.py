"""What executes runs: on PostgreSQL alone, or on a Temporal cluster."""
