"""Reading what people give the command line: options, files and their own modules."""
