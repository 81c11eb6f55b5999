"""How things are shown: formulas, tables and progress bars."""
