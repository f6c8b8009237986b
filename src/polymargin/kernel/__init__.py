"""Kernel machines: linear machines on a factor of the kernel matrix."""
