"""All that a protocol can ask of the service. Their docstrings are the API's reference.

A public function that takes a `RequestContext` must declare what it `requires`.
"""
