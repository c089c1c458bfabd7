"""Write only what is new, changed or gone."""
