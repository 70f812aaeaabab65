"""What a command may reach, and the kernel rules that hold it to that."""
