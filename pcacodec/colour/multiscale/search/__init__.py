"""What the lossy encoder is free to choose. No decoder runs this code, so it can change without a new format."""
