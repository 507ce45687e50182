"""Source code: tree-sitter's grammars, the shape of their trees, and repositories."""
