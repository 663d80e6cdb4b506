"""Keep-or-reset search over one editable file."""
