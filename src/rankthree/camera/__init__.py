"""What a camera is: its fields, its pose models and its lenses, with their derivatives."""
