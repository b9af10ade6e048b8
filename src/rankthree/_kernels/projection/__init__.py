"""Points through cameras and lenses."""
