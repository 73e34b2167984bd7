"""Data synthesis and the trainers that make the shipped weights."""
