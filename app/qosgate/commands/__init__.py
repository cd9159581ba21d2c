"""What each command does, as plain functions. They print nothing and end no process."""
