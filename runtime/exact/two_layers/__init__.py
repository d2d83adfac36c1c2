"""Independent causes under observed noisy gates, as in diagnosis: a sweep over the causes."""
