"""Users' rows and labels as arrays, the windows that hold them, and their scaling."""
