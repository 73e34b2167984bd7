"""What the encoder is free to choose about motion. No decoder runs this code, so it can change without a new format."""
