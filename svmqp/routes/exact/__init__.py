"""The soft-margin SVM in exact rational arithmetic."""
