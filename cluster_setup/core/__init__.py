"""What all features build on. It imports none of them."""
