"""Large-margin classifiers for many classes."""

__version__ = "0.1.0"
