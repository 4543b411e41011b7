"""The routes, one module to a noun. They hold no rule of their own beyond who may ask."""
