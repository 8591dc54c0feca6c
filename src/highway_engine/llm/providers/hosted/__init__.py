"""Hosted models, through Pydantic AI's model layer. Only their first call imports these modules."""
