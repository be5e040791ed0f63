"""The programs that the rules were developed on."""
