"""A decision written out: edits, the JSON Patch, the record, and applying a patched pod again."""
