"""Several learners as one model: a weighted sum of their margin vectors."""
