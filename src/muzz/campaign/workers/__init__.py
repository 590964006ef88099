"""Workers on this machine, and the coordinator that gives them their turns."""
