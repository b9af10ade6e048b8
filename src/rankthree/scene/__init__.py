"""The nouns that the stages pass to each other. No algorithm lives here."""
