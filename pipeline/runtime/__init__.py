"""The ports, their back ends, and what is stored through them."""
