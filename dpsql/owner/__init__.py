"""The owner's tools. They may look at the data, so only the command imports them."""
