"""The steps behind `parse`: each format becomes cells of text, and cells become typed columns."""
