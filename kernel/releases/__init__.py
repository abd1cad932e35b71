"""What putting a changed app in force would forget or strand."""
