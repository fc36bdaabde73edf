"""`perdure demo`: a support clerk shows what the runtime guarantees, and then each application has its part."""
