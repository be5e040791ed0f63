"""What this computer offers: CPUs, quota, thread pools, counters and devices."""
