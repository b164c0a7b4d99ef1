"""k-means and mini-batch k-means: seeding and Lloyd's iteration, on one device and over blocks."""
