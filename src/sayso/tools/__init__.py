"""Loading tools and validating their arguments."""
