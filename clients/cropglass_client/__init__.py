"""A thin client for a Cropglass server."""
