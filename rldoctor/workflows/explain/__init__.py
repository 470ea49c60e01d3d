"""`explain`: the answer to a pasted log or report."""
