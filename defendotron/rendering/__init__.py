"""Text, numbers and plots."""
