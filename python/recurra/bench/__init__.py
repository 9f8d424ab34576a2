"""`recurra bench`: times Recurra beside the other libraries that are installed."""
