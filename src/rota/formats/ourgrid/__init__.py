"""OurGrid's job description files."""
