"""Metacontroller's protocol. `../typescript` has the same rules, and `cases.json` holds the two together."""
