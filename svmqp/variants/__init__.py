"""The rest of the SVM family. Each file holds one formulation's two statements, and its `Form` for the certificate."""
