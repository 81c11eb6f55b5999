"""Mark a student's λ, w and b, and name the mistake that explains a wrong answer."""
