"""What every other package stands on: arrays, checks, exceptions and the registry."""
