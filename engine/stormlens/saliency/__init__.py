"""Maps of what a model looks at, and a project in which people annotate them."""
