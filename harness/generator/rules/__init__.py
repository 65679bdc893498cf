"""The operations of programs. Each rule knows its result's dtype, shape and bounds."""
