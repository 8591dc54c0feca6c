"""The types of requests and responses. Their names are those of the OpenAPI document."""
