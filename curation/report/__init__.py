"""The report and the contact sheet."""
