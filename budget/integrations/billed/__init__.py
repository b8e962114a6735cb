"""What the provider billed for a call that a framework made.

A framework keeps only part of a response, and drops much that has a price. So each framework's module has a
`Receipt`, which watches one attempt at a time and gives *evidence*: something that `read_outcome` reads as it
would the provider's response. Where it can, a receipt overhears that response. Elsewhere it makes the most of
what the framework kept.

Each module also has `terms_asked`, which finds the settings that choose a request's prices.
"""
