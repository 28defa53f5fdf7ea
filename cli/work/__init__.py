"""What the file commands do. It is loaded only when one runs, so that help is quick."""
