"""Who owns these bytes."""
