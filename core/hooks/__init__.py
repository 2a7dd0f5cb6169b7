"""What happens at each moment of an agent CLI's turn."""
