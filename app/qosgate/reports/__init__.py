"""Each format is one function from a result to text."""
