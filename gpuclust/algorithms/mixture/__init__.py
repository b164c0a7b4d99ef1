"""Gaussian mixtures: their starts and EM, on one device and over blocks."""
