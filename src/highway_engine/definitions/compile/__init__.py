"""From a document to the tree that `interpret` runs, with every problem reported by field."""
