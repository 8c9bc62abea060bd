"""Arguments, progress and exit codes. Heavy libraries load only inside a command."""
