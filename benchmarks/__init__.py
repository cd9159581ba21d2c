"""`make bench`: contenders side by side, interleaved in one run."""
