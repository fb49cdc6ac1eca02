"""The command line. Nothing imports it, and each command loads its libraries only when it runs."""
