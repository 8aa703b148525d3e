"""One story: what died and why, and what led up to it. It is made of the views crash and why."""
