"""What the operating system provides: files, threads, processes and signals."""
