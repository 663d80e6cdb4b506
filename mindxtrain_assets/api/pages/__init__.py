"""The web pages that `ui` serves beside Dagster's. They read the home at each request, and keep nothing."""
