"""Positions to grid cells and exact remainders, and the coding of occupied cells."""
