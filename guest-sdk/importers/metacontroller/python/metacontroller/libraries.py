"""The import replaces this file when a hook needs modules beyond `standard_library`."""
