"""The symbol store: unstripped ELF files under their Build IDs, and a manifest for each image (docs/store.md)."""
