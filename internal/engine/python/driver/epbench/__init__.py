"""Runs and times a PyTorch library's dispatch and combine for epbench.

Adapters import epbench.adapter, and may import epbench.padded and epbench.quantise.
The other modules are the driver. Nothing here judges data: the rank does that, in Go.
"""
