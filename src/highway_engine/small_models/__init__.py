"""What lets a small model do an agent's work: guided tool calling, and a model run locally."""
