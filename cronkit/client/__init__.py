"""The work behind the calls of `App` that read and steer. It needs a store, and no runner."""
