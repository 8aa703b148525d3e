"""Write a bundle for Perfetto. `bundle` is the way in."""
