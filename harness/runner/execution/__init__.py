"""Plans the cells of a stack, reuses what is known, and makes outcomes of the rest."""
