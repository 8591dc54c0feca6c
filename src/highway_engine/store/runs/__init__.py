"""Starting, finding, controlling and deleting runs, and their approvals."""
