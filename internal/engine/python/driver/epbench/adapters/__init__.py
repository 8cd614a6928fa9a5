"""The adapters that are built in. Each file is an engine of its name, with "-" for "_"."""
