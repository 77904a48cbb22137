"""One public function for each kind of question about a table or a model."""
