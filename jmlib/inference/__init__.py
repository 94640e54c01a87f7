"""A model and its data go to the kernel, and draws and integrals come back in subject order."""
