"""Using a provider's own tool search through a framework.

Each framework's module says whether a request can have it (`can_defer`), marks a tool as deferred
(`as_deferred`), and deals with what the search leaves in that framework's history.
"""
