"""The result type, text formatting, plots and HTML pages."""
