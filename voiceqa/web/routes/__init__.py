"""The HTTP routes, as one Flask blueprint per resource."""
