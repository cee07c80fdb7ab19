"""Language models behind one interface: words in, numbers out."""
