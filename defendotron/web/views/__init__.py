"""The explorer's views. Each maps URL parameters to API calls, and returns a template context."""
