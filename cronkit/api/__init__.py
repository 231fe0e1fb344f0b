"""`App`: declaring jobs, and the calls that read and steer them."""
