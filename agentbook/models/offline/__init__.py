"""A rule-based, extractive stand-in for a model. docs/offline.md states its rules."""
