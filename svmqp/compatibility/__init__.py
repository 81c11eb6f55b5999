"""Open what earlier releases pickled."""
