"""Workers, the runs that they claim, and cron schedules."""
