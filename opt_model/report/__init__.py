"""Tables, plots and exports."""
