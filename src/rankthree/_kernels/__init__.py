"""Compiled loops on plain arrays. They report a status and never raise; see docs/development/architecture.md."""
