"""Tools that put an installation or an agent to the test: `hwe drill` and `hwe eval`."""
