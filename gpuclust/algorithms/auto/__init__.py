"""Clusters without parameters: `fitting` chooses between density `valleys` and `communities`.

The device searches, runs the Leiden method and measures distances, all of which give the same bits
everywhere. Every choice is then made on the host, without a matrix product. The constants were
chosen on the tuning half of `benchmarks.auto_data`, and docs/autocluster.md explains the rule.
"""
