"""A recipe in the terms of other trainers."""
