"""Optional features. Nothing below this package imports it, and the main job runs without it."""
