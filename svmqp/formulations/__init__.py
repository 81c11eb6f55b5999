"""What users build. Each formulation has one file, with its two statements and its standard form."""
