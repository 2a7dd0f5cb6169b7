"""What can be asked and answered: specs, typed questions, periods and limits."""
