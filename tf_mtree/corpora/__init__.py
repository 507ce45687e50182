"""The built-in data sets: SST, SICK, SNLI and the logic formulas."""
