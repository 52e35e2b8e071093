"""The seam for domains: providers observe, capabilities propose, and only the kernel commits."""
