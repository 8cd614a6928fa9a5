"""The entry point of the Python process that each rank starts."""

from epbench.channel import main

main()
