"""What is judged: a formulation in its standard form, with its data and its task."""
