"""Files to arrays, data checks, sampling and augmentation. No framework."""
