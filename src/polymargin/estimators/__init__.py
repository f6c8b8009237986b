"""scikit-learn's interface to the learners."""
