"""Where signoff meets other libraries and what they have stored."""
