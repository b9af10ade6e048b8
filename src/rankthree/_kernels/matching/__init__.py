"""Descriptors of patches, and their nearest neighbours."""
