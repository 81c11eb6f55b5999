"""What a course needs besides the package: exercises to set, and the helpers of the notebooks."""
