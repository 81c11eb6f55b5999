"""Support vector machines stated as convex programs, solved from both sides, and cross-checked."""
