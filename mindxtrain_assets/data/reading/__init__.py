"""From a file in any format to rows in the canonical form."""
