"""Linear machines for every loss and penalty, solved to a stated gap."""
