"""The peers. Each module runs alone, in an environment of their own, and prints its figures."""
