"""`budget proxy`: a door for agents in any language. docs/architecture.md follows a request through it."""
